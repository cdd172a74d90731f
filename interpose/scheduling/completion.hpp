#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "interpose/scheduling/activity.hpp"
#include "interpose/scheduling/anticipation.hpp"
#include "interpose/scheduling/streams.hpp"

namespace deft::scheduling {

/// Finds out when one GPU's work has finished: at once if the application waits for it, and by polling if
/// it never does. The poller hurries only while a less urgent process may be waiting.
class CompletionWatch {
public:
    CompletionWatch(const shm::Membership& membership, Activity& activity, StreamSet& streams)
        : membership_(membership),
          activity_(activity),
          streams_(streams),
          anticipation_(membership, activity, streams) {}

    void start_polling();

    /// For the application's threads, when they have seen some work finish. Says whether all has, unless
    /// another thread is looking just now.
    std::optional<bool> check();

    /// Has the poller look within `patience`, if anyone is waiting for this process to turn idle.
    void hurry(std::chrono::nanoseconds patience);

    /// Wakes the poller for one look. Takes no lock, so the watchdog may call it.
    void nudge();

private:
    /// True if the process is now bridging. Empty if another thread is using the streams.
    std::optional<bool> check_at(Activity::Snapshot seen);
    std::chrono::nanoseconds poll();

    const shm::Membership& membership_;
    Activity& activity_;
    StreamSet& streams_;
    std::atomic<std::uint32_t> doorbell_{0};
    /// When the poller will next look. Either a submission sees that it is awake, or it sees the submission.
    std::atomic<std::uint64_t> next_poll_at_{0};

    // The poller's own.
    Activity::Snapshot polled_;
    Anticipation anticipation_;
};

}  // namespace deft::scheduling
