// One GPU's time, as the calls of one process show it.
//
// Each stream is a queue of work with estimated durations. While any of them has work the GPU counts as
// occupied; otherwise the time goes to whatever the host was doing. Syncs and finished samples put the
// estimates right.
#pragma once

#include <chrono>
#include <unordered_map>

#include "report/parts.hpp"

namespace deft::report {

using std::chrono::nanoseconds;

struct TimeTotals {
    ByPart<nanoseconds> idle;
    /// Work was queued: by the estimates, or as shown by a sync that had to wait.
    nanoseconds occupied{0};
    nanoseconds held{0};  ///< The process's gate was closed, with or without work behind it.

    // Estimated work, added up and with overlaps between streams counted once.
    nanoseconds kernels_summed{0};
    nanoseconds kernels_covered{0};
    nanoseconds copies_summed{0};
    nanoseconds all_covered{0};
};

struct Call {
    nanoseconds begin{0};
    nanoseconds end{0};
    Part part = Part::launches;
    bool blocks = false;  ///< It keeps the host from running ahead of the GPU.
};

class Timeline {
public:
    using StreamId = const void*;

    explicit Timeline(nanoseconds start) : accounted_until_(start) {}

    /// Accounts for the time up to the call's end. The gate was closed for `held` of it.
    void add_call(const Call& call, nanoseconds held = {});

    void add_work(StreamId stream, nanoseconds now, nanoseconds duration, bool is_copy);

    /// For work that was added with no duration, since none was known at `submitted`.
    void add_late_estimate(StreamId stream, nanoseconds submitted, nanoseconds duration);

    /// Some work that was submitted earlier has not finished yet.
    void still_occupied(nanoseconds now);

    /// The estimated time of all work so far. It marks a point in a stream for `has_passed`.
    [[nodiscard]] nanoseconds work_added() const { return work_added_; }

    /// What the stream was given up to `mark` has finished, so at most the work added since then remains.
    void has_passed(StreamId stream, nanoseconds mark, nanoseconds now);

    /// Null stands for all streams.
    void drain(StreamId stream, nanoseconds now);

    [[nodiscard]] nanoseconds finish_of(StreamId stream) const;

    /// The stream's later work starts no earlier than `time`.
    void delay(StreamId stream, nanoseconds time);

    [[nodiscard]] const TimeTotals& totals() const { return totals_; }

private:
    struct Queue {
        nanoseconds finish{0};
        nanoseconds late_finish{0};  ///< Of the work whose estimates came late.
        nanoseconds waits_until{0};  ///< For an event of another stream.
    };

    Queue& queue_of(StreamId stream);
    /// Call after a queue has become shorter.
    void shorten_to_queues(nanoseconds now);
    /// Returns the idle time that it passed.
    nanoseconds advance_to(nanoseconds time);
    /// Returns the rest.
    nanoseconds blame_last_block(nanoseconds idle);

    std::unordered_map<StreamId, Queue> queues_;
    nanoseconds accounted_until_;
    nanoseconds occupied_until_{0};
    nanoseconds kernels_until_{0};
    nanoseconds work_added_{0};
    /// How far ahead the host would be if its last blocking call had not waited.
    nanoseconds lead_lost_{0};
    Part lead_lost_to_ = Part::syncs;
    nanoseconds stall_{0};  ///< The idle time within the latest long call.
    Part stall_part_ = Part::launches;
    TimeTotals totals_;
};

}  // namespace deft::report
