#include "scheduler/poller.hpp"

#include <future>

#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;

struct ScriptedBackend final : Backend {
    Progress progress() override { return answer; }
    void collect_timings() override {}
    void switch_in() override {}
    predictor::PointKind use_mode(Mode /*mode*/) override { return predictor::PointKind::gate; }
    bool follow_slot() override { return true; }
    [[nodiscard]] std::optional<std::uint64_t> allocated_bytes() const override { return {}; }

    std::atomic<Progress> answer{Progress::working};
};

TEST_CASE_METHOD(shm::PrivateTable, "A wait that could not look at the work has the poller look again") {
    const shm::Membership& alone = join(50);
    Meter meter;
    ShareKeeper shares{alone, meter, 0};
    WorkTracker tracker{alone, meter, shares};
    ScriptedBackend backend;
    Poller poller{alone, backend, tracker, meter, shares};
    tracker.submission_begins();
    tracker.submission_ends();

    auto round = std::async(std::launch::async, [&] { poller.round(); });
    CHECK(round.wait_for(20ms) == std::future_status::timeout);
    backend.answer = Progress::unknown;
    CHECK_FALSE(poller.check().has_value());
    CHECK(round.wait_for(10s) == std::future_status::ready);
    poller.wake();
}

}  // namespace
}  // namespace deft::scheduler
