// Shares one simulated GPU between processes in round-robin slices.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace deft::sim {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

/// There is no lock: the GPU is held on a lease and a place in the queue needs a heartbeat, so a killed
/// or stopped process delays the others by some milliseconds only.
class TimeSlicer {
public:
    explicit TimeSlicer(int device);

    /// Queues for the GPU. When it is this process's turn, gives the time from which kernels run.
    std::optional<Time> acquire(Time now);
    /// False when the slice is over and the GPU has gone to another process.
    bool keep(Time now);
    /// Gives up the GPU and the place in the queue.
    void leave(Time now);
    /// When acquire() or keep() is next due.
    [[nodiscard]] Time next_check(Time now) const;

    /// The doorbell is rung by this process's submissions, and by the process that hands the GPU over.
    [[nodiscard]] std::uint32_t doorbell() const;
    void ring();
    void sleep(std::uint32_t doorbell_seen, Time until);

private:
    struct Slot;
    struct Shared;

    static Shared* map(int device);
    static void ring(Slot& slot);
    Slot* first_in_queue(Time now);
    bool take_lease(Clock::rep expected, Time start);

    Shared* shared_;
    Slot* slot_;
    Clock::rep lease_ = 0;  ///< The value this process last wrote; 0 while it does not hold the GPU.
    Time slice_end_;
};

}  // namespace deft::sim
