// One stream, and how far its work has come.
//
// Deft asks the stream itself when it may, which adds nothing to a launch. It may not when the stream is
// another thread's own, has been destroyed, or could be drawn into an open capture at any moment. Such a
// stream gets a marker, an event recorded after its work, and Deft asks the marker.
#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "interpose/scheduling/captures.hpp"
#include "interpose/scheduling/context.hpp"
#include "predictor/key_sequence.hpp"
#include "predictor/point_spacer.hpp"
#include "scheduler/backend.hpp"

namespace deft::scheduling {

/// Tells per-thread streams apart, which all have one handle. Null for any other stream.
using ThreadId = const void*;

/// A place where the application has made a stream wait for the host or for another process.
struct OutsideWait {
    std::chrono::nanoseconds work_before{0};  ///< The total of the stream's queue.
    CUevent reached = nullptr;
    CUevent passed = nullptr;

    void destroy() const;
};

struct Stream {
    Stream(Context& owner, CUstream stream, ThreadId thread_id, scheduler::Queue& its_queue, CUevent event)
        : context(owner), handle(stream), thread(thread_id), queue(its_queue), marker(event) {}

    /// Call after each successful submission, on the thread that made it.
    void work_submitted(std::chrono::nanoseconds cost) {
        // Either this sees the capture, or StreamSet::prepare_for_capture() sees this work.
        queue.add(cost);
        if (thread != nullptr || open_captures.load() > 0) [[unlikely]] {
            mark();
        }
    }
    void mark();
    /// False for the legacy stream: an event there would order the other streams' work in a way that the
    /// application did not ask for.
    [[nodiscard]] bool needs_mark() const;

    // These need the lock of the StreamSet, and a contexts::Use.

    /// Tells the meter what has finished. An error counts as finished, since such work will never run.
    scheduler::Progress progress(scheduler::Meter& meter);
    /// Also of waits and host functions, which are no work. Not during a capture.
    bool is_empty(scheduler::Meter& meter);
    void drop_passed_waits(scheduler::Meter& meter);
    void destroy_events();

    Context& context;
    CUstream handle;
    ThreadId thread;
    scheduler::Queue& queue;  ///< Once the stream is `gone`, it is another's.
    CUevent marker;
    std::atomic<std::chrono::nanoseconds> marked{};  ///< The queue's total at the marker.

    // Guarded by the lock of the StreamSet.
    bool destroyed = false;  ///< Its handle is gone, but its work may not be.
    std::vector<OutsideWait> waits;

    /// Deft has dropped it, perhaps under a launch that was held. Relaxed: the wake-up from that comes later.
    std::atomic<bool> gone{false};
    /// Set once the sampler has counted it, or must not any more. Copies have queues of their own.
    std::atomic<bool> runs_kernels{false};
    /// Launches since it was last seen drained. Relaxed, with no atomic addition: it is only a rough guide.
    std::atomic<unsigned> depth{0};

    predictor::PointSpacer spacer;
    predictor::KeySequence keys;
    std::atomic<std::chrono::nanoseconds> reported{};  ///< The queue's total at the last report. Relaxed.
    std::atomic<bool> after_graph{false};              ///< Relaxed.
    std::atomic<bool> after_collective{false};         ///< Relaxed.
    std::atomic<unsigned> waits_given_up{0};           ///< By sync points, in a row. Relaxed.
};

}  // namespace deft::scheduling
