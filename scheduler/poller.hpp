#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "scheduler/backend.hpp"
#include "scheduler/doorbell.hpp"
#include "scheduler/work_tracker.hpp"

namespace deft::scheduler {

/// Finds out when one GPU's work has finished: at once if the application waits for it, and by polling if it
/// never does. Its thread also makes the demand begin and end on time. It hurries only while another process
/// may be waiting for that.
class Poller {
public:
    Poller(const shm::Membership& membership, Backend& backend, WorkTracker& tracker, Meter& meter,
           const ShareKeeper& shares)
        : membership_(membership), backend_(backend), tracker_(tracker), meter_(meter), shares_(shares) {}

    /// One look, and the sleep until the next.
    void round();

    /// The thread's last step: tells the meter what can still be learnt without asking the application's
    /// streams, which Deft no longer follows.
    void finish();

    /// For the application's threads, when they have seen some work finish. Says whether all has, unless
    /// another thread is looking just now.
    std::optional<bool> check();

    /// Has the thread look within `patience`, if anyone is waiting for this process.
    void hurry(std::chrono::nanoseconds patience);

    /// Wakes the thread for one look. Takes no lock.
    void wake() { doorbell_.ring(); }

    /// Has the thread tell the back end that the slot has changed.
    void slot_changed();

    /// Some work is left, but it cannot run until a wait in its stream is over.
    [[nodiscard]] bool only_waits() const { return only_waits_.load(); }

private:
    /// Returns how soon the thread must look again for the demand to end on time. Empty if another thread is
    /// looking.
    std::optional<std::chrono::nanoseconds> check_at(WorkTracker::Snapshot seen);
    std::chrono::nanoseconds poll();
    /// `same` says that the work was as at `polled_` at the look before, too.
    void tell_meter(bool same, std::chrono::nanoseconds at);
    std::chrono::nanoseconds predict_end(WorkTracker::Snapshot seen, bool submitted_more,
                                         std::chrono::nanoseconds now);
    void expect_next_burst(std::chrono::nanoseconds now);
    /// How long the work of those that it holds may run on behind a closed gate; 0 if that is harmless.
    [[nodiscard]] std::chrono::nanoseconds stopping_time(std::chrono::nanoseconds now) const;

    const shm::Membership& membership_;
    Backend& backend_;
    WorkTracker& tracker_;
    Meter& meter_;
    const ShareKeeper& shares_;
    Doorbell doorbell_;
    /// When the thread will next look. Either a submission sees that it is awake, or it sees the submission.
    std::atomic<std::chrono::nanoseconds> next_poll_at_{};
    std::atomic<bool> only_waits_{false};
    std::atomic<bool> slot_changed_{false};

    // The thread's own.
    WorkTracker::Snapshot polled_;
    std::chrono::nanoseconds collected_at_{0};
    std::chrono::nanoseconds finished_seen_{0};
    policy::StallWatch stalls_;
    std::uint64_t bursts_seen_ = 0;
    std::chrono::nanoseconds switch_at_ = policy::never;
};

}  // namespace deft::scheduler
