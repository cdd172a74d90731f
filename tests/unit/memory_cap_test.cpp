#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include "interpose/memory/budget.hpp"
#include "interpose/memory/holdings.hpp"
#include "interpose/memory/sizes.hpp"
#include "tests/unit/catch.hpp"

namespace deft::memory {
namespace {

constexpr std::uint64_t mib = 1U << 20U;
constexpr std::uint64_t largest = std::numeric_limits<std::uint64_t>::max();

struct Pooled {
    Budget budget{100};
    std::optional<std::uint64_t> held = 0;
    std::uint64_t after_trim = 0;
    int trims = 0;
    std::shared_ptr<Source> pool = budget.add_source({[this] { return held; },
                                                      [this] {
                                                          ++trims;
                                                          held = after_trim;
                                                      }});
};

TEST_CASE("A budget can be filled exactly, and a charge counts while it lives") {
    Budget budget(100);
    auto first = budget.charge(60);
    CHECK(budget.charge(41) == nullptr);
    CHECK(budget.charge(largest) == nullptr);
    const auto second = budget.charge(40);
    CHECK(budget.room() == 0);
    first.reset();
    CHECK(budget.room() == 60);
}

TEST_CASE("Racing threads cannot exceed a budget together") {
    Budget budget(3);
    std::atomic<int> holding{0};
    std::atomic<bool> exceeded{false};
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads) {
        thread = std::jthread([&] {
            for (int round = 0; round < 200; ++round) {
                if (const auto charge = budget.charge(1)) {
                    if (++holding > 3) {
                        exceeded = true;
                    }
                    std::this_thread::yield();
                    --holding;
                }
            }
        });
    }
    threads.clear();
    CHECK_FALSE(exceeded);
    CHECK(budget.room() == 3);
}

TEST_CASE_METHOD(Pooled, "What a pool keeps counts once, and is trimmed only when that can help") {
    auto charge = budget.charge(50, pool);
    held = 64;
    CHECK(budget.room() == 36);
    charge.reset();
    CHECK(budget.room() == 36);
    CHECK(budget.charge(60, pool) != nullptr);
    CHECK(budget.charge(101) == nullptr);
    CHECK(trims == 0);
    CHECK(budget.charge(90) != nullptr);
    CHECK(trims == 1);
}

TEST_CASE_METHOD(Pooled, "A pool that outgrew the budget blocks all else until it shrinks") {
    const auto charge = budget.charge(90, pool);
    held = after_trim = 128;
    CHECK_FALSE(budget.enforce());
    CHECK(budget.room() == 0);
    CHECK(budget.charge(1) == nullptr);
    held.reset();
    CHECK(budget.room() == 0);
    held = 96;
    CHECK(budget.enforce());
}

TEST_CASE_METHOD(Pooled, "A destroyed pool counts until its last allocation is freed") {
    auto charge = budget.charge(10, pool);
    held = 32;
    budget.close(*pool);
    pool.reset();
    held = 0;
    CHECK(budget.room() == 90);
    charge.reset();
    CHECK(budget.room() == 100);
}

TEST_CASE_METHOD(Pooled, "Memory that outlives its charge does not hide a later charge's") {
    auto first = budget.charge(60, pool);
    held = after_trim = 60;
    first->leave_behind();
    first.reset();
    CHECK(budget.charge(60, pool) == nullptr);
    after_trim = 0;
    CHECK(budget.charge(60, pool) != nullptr);
}

struct QuotaOf80 final : Neighbours {
    bool may_raise_to(std::uint64_t charged) override { return others + charged <= 80; }
    std::uint64_t room() override { return 80 - std::min<std::uint64_t>(80, others + last.charged); }
    void publish(const Amounts& amounts) override { last = amounts; }

    std::uint64_t others = 0;
    Amounts last;
};

TEST_CASE("A quota refuses only growth, and hears of memory before it leaves") {
    QuotaOf80 quota;
    Budget budget(100, &quota);
    std::uint64_t held = 0;
    const auto pool = budget.add_source({[&held] { return held; }});
    auto direct = budget.charge(30);
    auto pooled = budget.charge(40, pool);
    CHECK((quota.last.charged == 70 && quota.last.resident == 30));
    held = 40;
    CHECK(budget.room() == 10);
    pooled.reset();
    CHECK(budget.room_once_trimmed() == 50);

    quota.others = 50;
    CHECK(budget.charge(1) == nullptr);
    CHECK(budget.charge(40, pool) != nullptr);
    direct->set_leaving(true);
    CHECK((quota.last.charged == 70 && quota.last.resident == 0 && quota.last.leaving == 30));
    direct.reset();
    CHECK((quota.last.charged == 40 && quota.last.leaving == 0));
}

TEST_CASE("A holding counts during its free, and again if that fails") {
    Budget budget(100);
    Holdings holdings;
    holdings.add(Kind::pointer, 7, Holdings::prepare(budget.charge(10), 1));
    holdings.add(Kind::array, 7, Holdings::prepare(budget.charge(20), 2));
    auto taken = holdings.take(Kind::pointer, 7);
    CHECK(budget.room() == 70);
    holdings.put_back(std::move(taken));
    holdings.take_owned_by(2);
    CHECK(budget.room() == 90);
    holdings.take(Kind::pointer, 7);
    CHECK(budget.room() == 100);
}

TEST_CASE("Virtual memory counts until its last reference and its last mapping are gone") {
    Budget budget(100);
    Holdings holdings;
    holdings.add(Kind::handle, 1, Holdings::prepare(budget.charge(10)));
    holdings.map(1000, 10, 1, Holdings::prepare());
    holdings.map(2000, 10, 1, Holdings::prepare());
    holdings.retain(1, 1009, Holdings::prepare());
    holdings.map(1010, 10, 2, Holdings::prepare());  // Imported.
    holdings.retain(2, 1010, Holdings::prepare());
    holdings.take(Kind::handle, 1);
    CHECK(holdings.take_mappings(1000, 1000).size() == 1);
    holdings.take_mappings(2000, 10);
    CHECK(budget.room() == 90);
    holdings.take(Kind::handle, 1);
    CHECK(budget.room() == 100);
}

TEST_CASE("Sizes are rounded as the driver rounds them, and never wrap") {
    CHECK(footprint(0) == 0);
    CHECK(footprint(1) == 512);
    CHECK(footprint(mib) == mib);
    CHECK(footprint(mib + 1) == 2 * mib);
    CHECK(footprint(largest - 1) == largest);
    CHECK(pitched_footprint(1, 100) == 51200);
    CHECK(pitched_footprint(mib << 20U, mib << 20U) == largest);
    CHECK(array_footprint({32, largest, largest, largest}) == largest);
}

TEST_CASE("Each level of an array halves its extents, but not its layers") {
    CHECK(array_footprint({32, 1024}) == 4096);
    CHECK(array_footprint({32, 1024, 1024, 8, false, 2}) == 36 * mib);
    CHECK(array_footprint({32, 1024, 1024, 8, true, 2}) == 40 * mib);
    CHECK(array_footprint({32, 1024, 1024, 0, false, ~0U}) == 6 * mib);
}

TEST_CASE("Ranges that overlap count once") {
    CHECK(covered_bytes({}) == 0);
    CHECK(covered_bytes({{100, 10}, {0, 50}, {10, 10}, {40, 20}, {100, 10}}) == 70);
}

TEST_CASE("A trim that waits holds up only the end of its own pool") {
    using namespace std::chrono_literals;
    Budget budget(100);
    std::atomic<std::uint64_t> held{64};
    std::atomic<int> trims{0};
    std::promise<void> began;
    std::promise<void> may_end;
    const auto trim = [&] {
        if (++trims == 1) {
            began.set_value();
            may_end.get_future().wait();
        }
        held = 0;
    };
    const auto pool = budget.add_source({[&held] { return held.load(); }, trim});
    REQUIRE(budget.charge(1, pool) != nullptr);
    auto large = std::async(std::launch::async, [&] { return budget.charge(90); });
    began.get_future().wait();
    auto small = std::async(std::launch::async, [&] { return budget.charge(10); });
    CHECK(small.wait_for(10s) == std::future_status::ready);
    auto closing = std::async(std::launch::async, [&] { budget.close(*pool); });
    CHECK(closing.wait_for(20ms) == std::future_status::timeout);
    may_end.set_value();
    CHECK((large.get() != nullptr && small.get() != nullptr));
}

TEST_CASE("A request waits for a pool that is being cut back") {
    Budget budget(100);
    std::atomic<std::uint64_t> held{0};
    const auto pool = budget.add_source({[&held] { return held.load(); }});
    std::future<SharedCharge> other;
    {
        const SharedCharge charge = budget.charge(90, pool);
        const Budget::Trial trial(budget);
        held = 128;
        other = std::async(std::launch::async, [&budget] { return budget.charge(1); });
        CHECK(other.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
        held = 0;
    }
    CHECK(other.get() != nullptr);
}

}  // namespace
}  // namespace deft::memory
