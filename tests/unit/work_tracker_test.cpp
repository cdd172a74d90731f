#include "scheduler/work_tracker.hpp"

#include <future>
#include <thread>

#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using Change = WorkTracker::Change;

struct Pair : shm::PrivateTable {
    Change submit() {
        const Change change = tracker.submission_begins();
        tracker.submission_ends();
        return change;
    }
    /// A time long past leaves a gap that teaches no bridge.
    bool finish(std::chrono::nanoseconds when = shm::now() - 1s) {
        meter.finish(queue, queue.submitted());
        return tracker.work_runs_out(tracker.snapshot(), when) != policy::never;
    }
    [[nodiscard]] bool holding() const { return !background.gate().open(); }

    shm::Membership& urgent = join(75);
    shm::Membership& background = join(25);
    Meter meter;
    Queue& queue = meter.open_queue();
    ShareKeeper shares{urgent, meter, 0};
    WorkTracker tracker{urgent, meter, shares};
};

TEST_CASE_METHOD(Pair, "A submission can keep other threads out, unless one is under way") {
    tracker.submission_begins();
    REQUIRE(tracker.try_exclude_others());
    auto other = std::async(std::launch::async, [this] { tracker.submission_begins(); });
    CHECK(other.wait_for(20ms) == std::future_status::timeout);
    tracker.admit_others();
    other.get();
    CHECK_FALSE(tracker.try_exclude_others());
    tracker.submission_ends();
    CHECK(tracker.try_exclude_others());
}

TEST_CASE_METHOD(Pair, "Other threads wait only once for a submission that is stuck") {
    tracker.submission_begins();
    REQUIRE(tracker.try_exclude_others());
    submit();  // The thread that excludes does not wait for itself.
    CHECK(tracker.excludes_others());
    std::thread([this] { submit(); }).join();
    CHECK(!tracker.excludes_others());
    tracker.admit_others();
    tracker.submission_ends();
    CHECK(tracker.snapshot() == [] {
        Pair never_excluded;
        never_excluded.submit();
        never_excluded.submit();
        never_excluded.submit();
        return never_excluded.tracker.snapshot();
    }());
}

TEST_CASE_METHOD(Pair, "A burst lasts from the first submission until all work has finished") {
    CHECK(tracker.submission_begins() == Change::burst_began);
    CHECK(holding());
    finish();
    CHECK(holding());  // The call is still open.
    tracker.submission_ends();

    const WorkTracker::Snapshot stale = tracker.snapshot();
    CHECK(submit() == Change::none);
    tracker.work_runs_out(stale, shm::now());
    CHECK(holding());
    CHECK_FALSE(finish());
    CHECK_FALSE(holding());
    CHECK(urgent.statistics().bursts == 1);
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
    const std::uint64_t bursts = urgent.statistics().bursts;
    CHECK(submit() == Change::burst_resumed);
    CHECK(tracker.refresh(later + 1s) == policy::never);
    REQUIRE(finish(later));
    CHECK(tracker.refresh(later) <= later + 1ms);
    CHECK(holding());
    CHECK(tracker.refresh(later + 1ms) == policy::never);
    CHECK_FALSE(holding());
    CHECK(urgent.statistics().bursts == bursts);
    CHECK(tracker.log(1).bursts.at(0).waits >= 2);
}

TEST_CASE_METHOD(Pair, "Work that begins as the burst did, after a wait, is the next request") {
    const auto request = [this](std::uint64_t what) {
        const Change change = tracker.submission_begins(what);
        tracker.submission_ends();
        tracker.wait_begins();
        tracker.wait_ends();
        finish(shm::now() - 400us);
        return change;
    };
    // Often enough that a slow machine cannot make all the gaps long.
    const auto resumed = [&](std::uint64_t first, std::uint64_t second) {
        int count = 0;
        for (int round = 0; round < 200; ++round) {
            for (const std::uint64_t what : {first, second}) {  // After one long gap, either may lead.
                count += request(what) == Change::burst_resumed ? 1 : 0;
            }
        }
        return count;
    };
    CHECK(resumed(1, 1) == 0);
    CHECK(resumed(1, 2) > 100);
    CHECK_FALSE(holding());
}

TEST_CASE_METHOD(Pair, "A hiccup of the host does not split a burst that it is going to wait for") {
    const auto launch = [this](std::uint64_t what) {
        std::this_thread::sleep_for(3ms);  // Too long to teach a pause.
        const Change change = tracker.submission_begins(what);
        tracker.submission_ends();
        return change;
    };
    const auto wait = [this] {
        tracker.wait_begins();
        tracker.wait_ends();
    };
    const auto stays_open = [this] {
        const auto end = shm::now();
        finish(end);
        tracker.refresh(end + 5ms);
        CHECK_FALSE(holding());
        return tracker.log(0).current.has_value();
    };
    for (const std::uint64_t stage : {1U, 2U}) {
        launch(stage);
        wait();
        REQUIRE_FALSE(stays_open());
    }
    SECTION("Work that it has never waited for ends at once") {
        launch(3);
        CHECK_FALSE(stays_open());
    }
    SECTION("A late wait ends the burst, and the next one does not count on a wait") {
        launch(1);
        CHECK(stays_open());
        std::this_thread::sleep_for(2ms);
        wait();
        CHECK_FALSE(tracker.log(0).current);
        launch(1);
        CHECK_FALSE(stays_open());
    }
    SECTION("A host that no longer waits gets a burst for each request") {
        launch(2);
        CHECK(stays_open());
        CHECK(launch(2) == Change::burst_began);
        CHECK_FALSE(stays_open());
    }
    SECTION("Hiccups do not keep a burst open for ever") {
        launch(1);
        int resumed = 0;
        for (int request = 0; request < 10; ++request) {
            finish(shm::now());
            resumed += launch(3) == Change::burst_resumed ? 1 : 0;
        }
        CHECK(resumed <= 3);
    }
}

TEST_CASE_METHOD(Pair, "A burst that ends while its process rejoins leaves nothing to wake up for") {
    for (int attempt = 0; attempt < 1000; ++attempt) {
        submit();
        finish(shm::now());
    }
    tracker.republish_after([] { std::this_thread::sleep_for(2ms); });
    CHECK(tracker.refresh(shm::now()) == policy::never);
}

TEST_CASE_METHOD(Pair, "A process finishes soon only from a short wait until its next launch") {
    join(100);
    const auto finishes_soon_after = [this](std::chrono::nanoseconds work) {
        submit();
        tracker.more_work_follows();
        CHECK_FALSE(urgent.status().is(shm::Status::finishes_soon));
        queue.add(work);
        tracker.wait_begins();
        tracker.wait_ends();
        return urgent.status().is(shm::Status::finishes_soon);
    };
    CHECK(finishes_soon_after(1ms));
    CHECK_FALSE(finishes_soon_after(5ms));
}

TEST_CASE_METHOD(Pair, "The log describes finished bursts") {
    const auto request = [this](int launches) {
        for (int i = 0; i < launches; ++i) {
            submit();
            queue.add(10us);
        }
        finish();
    };
    request(40);
    shm::begin_burst(background);
    request(42);
    request(2);
    submit();
    const WorkTracker::Log history = tracker.log(10);
    REQUIRE((history.total == 3 && history.bursts.size() == 3));
    const auto& bursts = history.bursts;
    CHECK((bursts[0].kind == bursts[1].kind && bursts[1].kind != bursts[2].kind));
    CHECK((!bursts[0].contended && bursts[1].contended));
    CHECK(bursts[1].gpu_time == 420us);

    // With no gap to bridge, each of these became a request in the moment at which its work ran out.
    const auto requests = tracker.request_log(10).bursts;
    REQUIRE(requests.size() == bursts.size());
    for (std::size_t i = 0; i < bursts.size(); ++i) {
        CHECK(requests[i].gpu_time == bursts[i].gpu_time);
        CHECK(requests[i].kind == bursts[i].kind);
        CHECK(requests[i].waits == 1);
    }
}

TEST_CASE_METHOD(Pair, "The log keeps the latest bursts, in order") {
    for (int burst = 0; burst < 1000; ++burst) {
        submit();
        queue.add(burst * 1us);
        finish();
    }
    submit();
    const WorkTracker::Log history = tracker.log(SIZE_MAX);
    CHECK(history.total == 1000);
    CHECK(history.bursts.back().gpu_time == 999us);
    CHECK(history.bursts.front().gpu_time == (1000 - history.bursts.size()) * 1us);
}

TEST_CASE_METHOD(Pair, "An expected burst holds the others until it comes or is given up") {
    const auto start = shm::now();
    const policy::Expectation next{start, start + 1h, start};
    tracker.expect(0, next);
    CHECK(tracker.refresh(start) == next.until);
    CHECK(holding());
    tracker.refresh(next.until);
    CHECK_FALSE(holding());

    tracker.refresh(start);
    submit();
    finish();
    tracker.expect(0, next);  // For the burst that has already come.
    tracker.refresh(shm::now());
    CHECK_FALSE(holding());
    CHECK((urgent.statistics().anticipated == 1 && urgent.statistics().bursts == 1));
}

TEST_CASE_METHOD(Pair, "A burst with a loose deadline holds nobody until its grace is over or withdrawn") {
    tracker.set_deadline(2h, 1h);
    submit();
    CHECK((urgent.status().is(shm::Status::has_work) && !holding()));
    CHECK(tracker.refresh(shm::now()) > shm::now() + 59min);
    tracker.set_deadline(2h, 0h);
    CHECK(holding());
    tracker.set_deadline(2h, 1h);
    CHECK(holding());
}

TEST_CASE_METHOD(Pair, "The bursts of a request share its deadline, and hold nobody between them") {
    WorkTracker staged{urgent, meter, shares, {RequestRule::Kind::gap, 1h}};
    staged.set_deadline(1ms, 0ms, {1ms});
    const auto stage = [&] {
        staged.submission_begins();
        staged.submission_ends();
        CHECK(holding());
        const std::uint64_t due_at = urgent.control().due_at;
        staged.work_runs_out(staged.snapshot(), shm::now());
        CHECK_FALSE(holding());
        std::this_thread::sleep_for(2ms);
        return due_at;
    };
    CHECK(stage() == stage());
    staged.expect(0, policy::Expectation{0h, policy::never, 0h});
    const auto ends_at = staged.refresh(shm::now());
    CHECK((!holding() && staged.request_totals().requests == 0));
    staged.refresh(ends_at);

    const auto logged = shm::read_requests(path(), members().at(0), 0).value_or(shm::RecentRequests{});
    REQUIRE(logged.requests.size() == 1);
    const shm::RequestRecord& request = logged.requests[0];
    CHECK((request.bursts == 2 && request.missed && request.length - request.busy >= 2ms));
}

TEST_CASE_METHOD(Pair, "A burst beside an equal that runs is no measure of the undisturbed latency") {
    shm::begin_burst(join(75));
    submit();
    finish();
    tracker.set_deadline(1h, 0h);
    submit();
    finish();
    const auto bursts = tracker.log(2).bursts;
    CHECK((bursts.at(0).time_sliced && !bursts.at(1).time_sliced));
}

TEST_CASE_METHOD(Pair, "The gates below are closed throughout every thread's submission") {
    const auto escapes = [this] {
        int count = 0;
        for (int i = 0; i < 20'000; ++i) {
            urgent.control().heartbeat = shm::to_word(shm::soon());  // beat() is for one thread.
            tracker.submission_begins();
            count += holding() ? 0 : 1;
            tracker.submission_ends();
            finish();
        }
        return count;
    };
    std::array others{std::async(std::launch::async, escapes), std::async(std::launch::async, escapes)};
    CHECK(escapes() + others[0].get() + others[1].get() == 0);
    CHECK_FALSE(holding());
}

}  // namespace
}  // namespace deft::scheduler
