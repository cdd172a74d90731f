#include "scheduler/poller.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "predictor/planner.hpp"
#include "scheduler/planning/traffic_notice.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using shm::Status;
using std::chrono::nanoseconds;

bool is_awaited(shm::Gate gate) {
    return gate.outranks() || gate.has_slice();
}

}  // namespace

void Poller::round() {
    // It may have looked already, so it counts as due only when it has gone back to sleep.
    next_poll_at_.store(policy::never);
    const nanoseconds next = poll();
    next_poll_at_.store(next);
    doorbell_.sleep(std::min<nanoseconds>(next - shm::now(), 1h));
}

std::optional<bool> Poller::check() {
    const std::optional<nanoseconds> patience = check_at(tracker_.snapshot());
    if (!patience) {
        wake();  // The thread that is looking may have asked just before the work finished.
        return std::nullopt;
    }
    if (*patience != policy::never || only_waits()) {
        hurry(only_waits() ? std::min<nanoseconds>(*patience, 150us) : *patience);
    }
    return !tracker_.snapshot().has_work();
}

void Poller::hurry(nanoseconds patience) {
    // A wake-up takes the caller several microseconds, so none is sent to a thread that is due anyway.
    if (membership_.gate().outranks() && next_poll_at_.load() > shm::now() + patience) {
        wake();
    }
}

void Poller::slot_changed() {
    slot_changed_.store(true);
    wake();
}

std::optional<nanoseconds> Poller::check_at(WorkTracker::Snapshot seen) {
    if ((!seen.has_work() && !only_waits()) || seen.submitting()) {
        return policy::never;
    }
    const Progress progress = backend_.progress();
    if (progress == Progress::unknown) {
        return std::nullopt;
    }
    if (progress == Progress::working) {
        if (!seen.has_work()) {  // Its wait is over, which is like a new submission.
            tracker_.submission_begins();
            tracker_.more_work_follows();
            tracker_.submission_ends();
        }
        return policy::never;
    }
    // After a newer submission, another thread may have found a newer wait. One more look does no harm.
    if (progress == Progress::waiting ||
        (only_waits() && only_waits_.exchange(false) && tracker_.snapshot() != seen)) {
        only_waits_.store(true);
    }
    return tracker_.work_runs_out(seen, shm::now());
}

nanoseconds Poller::poll() {
    if (slot_changed_.exchange(false) && !backend_.follow_slot()) {
        slot_changed_.store(true);
    }
    const shm::Gate gate = membership_.gate();
    const bool awaited = is_awaited(gate);
    const WorkTracker::Snapshot seen = tracker_.snapshot();
    // While submissions keep coming the answer is plain, and a query would only contend with them.
    const bool submitted_more = std::exchange(polled_, seen) != seen;
    const nanoseconds asked_at = shm::now();
    if (!submitted_more || !awaited) {
        check_at(seen);
    }

    const nanoseconds now = shm::now();
    nanoseconds next = tracker_.refresh(now, seen, predict_end(seen, submitted_more, now));
    if (!submitted_more || !awaited || now - collected_at_ > 100ms) {
        collected_at_ = now;
        backend_.collect_timings();  // Only now, so that no gate waits for it.
    }
    tell_meter(!submitted_more, asked_at);
    if (slot_changed_.load()) {
        next = std::min(next, now + 5ms);
    }
    if (tracker_.snapshot().has_work()) {
        switch_at_ = policy::never;
        // The others then lose at most a fixed part of a burst, and a long burst costs little CPU.
        const nanoseconds burst =
            shm::age(membership_.control().burst_since.load(std::memory_order_relaxed), now);
        return awaited ? std::min(next, now + std::clamp<nanoseconds>(burst / 8, 100us, 1ms)) : next;
    }
    if (only_waits() && (awaited || gate.outranked())) {
        return std::min(next, now + (awaited ? 250us : 1000us));
    }
    if (awaited) {
        expect_next_burst(now);
        next = std::min(next, tracker_.refresh(now));
    }
    if (now >= switch_at_) {
        switch_at_ = policy::never;
        backend_.switch_in();
    }
    return std::min(next, switch_at_);
}

void Poller::finish() {
    backend_.collect_timings();
    tell_meter(true, shm::now());
}

void Poller::tell_meter(bool same, nanoseconds at) {
    meter_.note_look({at, shm::waits_of(membership_.control(), at).total(),
                      same && polled_.has_work() && !polled_.submitting() && tracker_.snapshot() == polled_,
                      membership_.gate().open()});
}

nanoseconds Poller::predict_end(WorkTracker::Snapshot seen, bool submitted_more, nanoseconds now) {
    const nanoseconds finished = meter_.finished();
    const bool progressed =
        std::exchange(finished_seen_, finished) != finished || submitted_more || !membership_.gate().open();
    // Only a process that is slow to progress is worth a look at the table.
    bool others_have_work = false;
    if (seen.has_work() && !progressed && membership_.gate().outranks()) {
        const int priority = membership_.status().priority();
        membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot&, Status other) {
            others_have_work = others_have_work ||
                               (other.is(Status::has_work) && !other.is(Status::paused | Status::observes) &&
                                other.priority() <= priority);
        });
    }
    auto& quiet_since = membership_.statistics().quiet_since;
    if ((quiet_since.load(std::memory_order_relaxed) != 0) != others_have_work) {
        quiet_since.store(others_have_work ? shm::to_word(now) : 0, std::memory_order_relaxed);
    }
    // Its equals take their time slices too.
    return stalls_.update(
        {now, seen.has_work(), progressed, meter_.backlog() * shares_.busy_equals(), others_have_work});
}

void Poller::expect_next_burst(nanoseconds now) {
    const WorkTracker::Log log = tracker_.request_log(policy::rhythm_memory);
    if (log.current || std::exchange(bursts_seen_, log.total) == log.total) {
        return;
    }
    std::vector<nanoseconds> arrivals(log.bursts.size());
    std::ranges::transform(log.bursts, arrivals.begin(), &predictor::Burst::start);
    // A request that leaves the gates open at first has no use for a free GPU.
    const bool holds_early = log.bursts.back().held >= log.bursts.back().busy() / 2;
    const auto next = policy::expect_next(arrivals, holds_early ? stopping_time(now) : 0ns);
    tracker_.expect(log.total, next);
    switch_at_ = next ? next->switch_at : policy::never;
}

nanoseconds Poller::stopping_time(nanoseconds now) const {
    const Status own = membership_.status();
    const bool goes_first = own.is(Status::has_deadline) && !own.is(Status::over_share);
    nanoseconds longest{0};
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, Status other) {
        if (other.is(Status::in_burst) && !other.is(Status::paused | Status::observes) &&
            predictor::preempts(own.priority(), other.priority(), goes_first)) {
            const std::chrono::microseconds time(slot.statistics.forecast.load().stopping_time_us);
            longest = std::max<nanoseconds>(longest, time);
        }
    });
    const shm::TrafficNotice notice = membership_.statistics().traffic.load();
    const predictor::Traffic traffic = from_notice(notice);
    const bool can_wait = traffic.deadline && traffic.slack() * traffic.trust > longest;
    return can_wait || notice.holds_nobody != 0 ? 0ns : longest;
}

}  // namespace deft::scheduler
