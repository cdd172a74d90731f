#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "interpose/scheduling/activity.hpp"
#include "interpose/scheduling/streams.hpp"
#include "predictor/rhythm.hpp"

namespace deft::scheduling {

/// Closes the gates below just before a periodic request comes. Only the poller uses it.
class Anticipation {
public:
    Anticipation(const shm::Membership& membership, Activity& activity, StreamSet& streams)
        : membership_(membership), activity_(activity), streams_(streams) {}

    /// Call between bursts. Returns when to call again, unless only a burst can change anything.
    std::optional<std::chrono::nanoseconds> step(std::chrono::nanoseconds now);

private:
    /// How long the work of the processes below may run on behind a closed gate; 0 if that is harmless.
    [[nodiscard]] std::chrono::nanoseconds stopping_time(std::chrono::nanoseconds now) const;

    const shm::Membership& membership_;
    Activity& activity_;
    StreamSet& streams_;
    bool switched_ = false;
    std::uint64_t bursts_seen_ = 0;
    std::optional<predictor::Reservation> reservation_;
};

}  // namespace deft::scheduling
