#include "interpose/scheduling/activity.hpp"

#include <future>

#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::scheduling {
namespace {

using namespace std::chrono_literals;
using Change = Activity::Change;

struct Pair : shm::PrivateTable {
    Change submit() {
        const Change change = activity.submission_begins();
        activity.submission_ends();
        return change;
    }
    /// A time long past leaves a gap that teaches no bridge.
    bool finish(std::chrono::nanoseconds when = shm::now() - 1s) {
        return activity.work_finished(activity.snapshot(), when);
    }
    [[nodiscard]] bool holding() const { return !background.gate().open(); }

    shm::Membership urgent = join(75);
    shm::Membership background = join(25);
    Activity activity{urgent};
};

TEST_CASE_METHOD(Pair, "A submission can keep other threads out, unless one is under way") {
    activity.submission_begins();
    REQUIRE(activity.try_exclude_others());
    auto other = std::async(std::launch::async, [this] { activity.submission_begins(); });
    CHECK(other.wait_for(20ms) == std::future_status::timeout);
    activity.admit_others();
    other.get();
    CHECK_FALSE(activity.try_exclude_others());
    activity.submission_ends();
    CHECK(activity.try_exclude_others());
}

TEST_CASE_METHOD(Pair, "Other threads wait only once for a submission that is stuck") {
    activity.submission_begins();
    REQUIRE(activity.try_exclude_others());
    submit();
    activity.submission_ends();
    CHECK(activity.snapshot() == [] {
        Pair never_excluded;
        never_excluded.submit();
        never_excluded.submit();
        return never_excluded.activity.snapshot();
    }());
}

TEST_CASE_METHOD(Pair, "A burst lasts from the first submission until all work has finished") {
    CHECK(activity.submission_begins() == Change::burst_began);
    CHECK(holding());
    finish();
    CHECK(holding());  // The call is still open.
    activity.submission_ends();

    const Activity::Snapshot stale = activity.snapshot();
    CHECK(submit() == Change::none);
    activity.work_finished(stale, shm::now());
    CHECK(holding());
    CHECK_FALSE(finish());
    CHECK_FALSE(holding());
    CHECK(urgent.slot().bursts == 1);
}

TEST_CASE_METHOD(Pair, "Once short gaps have been seen, they are bridged into one burst") {
    bool bridging = false;
    for (int attempt = 0; attempt < 10'000 && !bridging; ++attempt) {
        submit();
        bridging = finish(shm::now());
    }
    REQUIRE(bridging);
    // Finishing in the future makes the gap short on any machine.
    const auto later = shm::now() + 1h;
    submit();
    REQUIRE(finish(later));
    const std::uint64_t bursts = urgent.slot().bursts;
    CHECK(submit() == Change::burst_resumed);
    CHECK_FALSE(activity.end_bridge(later + 1s).has_value());
    REQUIRE(finish(later));
    CHECK(activity.end_bridge(later).has_value());
    CHECK(holding());
    CHECK_FALSE(activity.end_bridge(later + 1ms).has_value());
    CHECK_FALSE(holding());
    CHECK(urgent.slot().bursts == bursts);
    CHECK(activity.history(1).bursts.at(0).waits >= 2);
}

TEST_CASE_METHOD(Pair, "The log describes finished bursts") {
    const auto request = [this](int launches) {
        for (int i = 0; i < launches; ++i) {
            submit();
            activity.add_gpu_time(10us);
        }
        finish();
    };
    request(40);
    shm::begin_burst(background);
    request(42);
    request(2);
    submit();
    const Activity::History history = activity.history(10);
    REQUIRE((history.total == 3 && history.bursts.size() == 3));
    const auto& bursts = history.bursts;
    CHECK((bursts[0].kind == bursts[1].kind && bursts[1].kind != bursts[2].kind));
    CHECK((!bursts[0].contended && bursts[1].contended));
    CHECK(bursts[1].gpu_time == 420us);
}

TEST_CASE_METHOD(Pair, "The log keeps the latest bursts, in order") {
    for (int burst = 0; burst < 1000; ++burst) {
        submit();
        activity.add_gpu_time(burst * 1us);
        finish();
    }
    submit();
    const Activity::History history = activity.history(SIZE_MAX);
    CHECK(history.total == 1000);
    CHECK(history.bursts.back().gpu_time == 999us);
    CHECK(history.bursts.front().gpu_time == (1000 - history.bursts.size()) * 1us);
}

TEST_CASE_METHOD(Pair, "A reservation holds the others until it is used or cancelled") {
    activity.reserve(0, shm::now());
    CHECK(holding());
    activity.cancel_reservation();
    CHECK_FALSE(holding());

    activity.reserve(0, shm::now());
    submit();
    activity.cancel_reservation();
    CHECK(holding());
    finish();
    activity.reserve(0, shm::now());  // For the burst that has already come.
    CHECK_FALSE(holding());
    CHECK((urgent.slot().anticipated == 1 && urgent.slot().bursts == 1));
}

TEST_CASE_METHOD(Pair, "A lenient burst holds nobody until it has overrun its limit") {
    activity.set_leniency(1h);
    submit();
    activity.limit_leniency(shm::now());
    CHECK((urgent.status().active() && !holding()));
    activity.limit_leniency(shm::now() + 2h);
    CHECK(holding());
    finish();
    activity.set_leniency(std::nullopt);
    submit();
    CHECK(holding());
}

TEST_CASE_METHOD(Pair, "The gates below are closed throughout every thread's submission") {
    const auto escapes = [this] {
        int count = 0;
        for (int i = 0; i < 20'000; ++i) {
            urgent.beat(shm::soon());
            activity.submission_begins();
            count += holding() ? 0 : 1;
            activity.submission_ends();
            finish();
        }
        return count;
    };
    std::array others{std::async(std::launch::async, escapes), std::async(std::launch::async, escapes)};
    CHECK(escapes() + others[0].get() + others[1].get() == 0);
    CHECK_FALSE(holding());
}

}  // namespace
}  // namespace deft::scheduling
