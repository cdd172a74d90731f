// One GPU's streams, and whether their work has finished.
//
// Deft asks the stream itself when it may, which adds nothing to a launch. It may not when the stream is
// another thread's own, has been destroyed, or could be drawn into an open capture at any moment. Such a
// stream gets a marker, an event recorded after its work, and Deft asks the marker.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>

#include "interpose/scheduling/captures.hpp"
#include "interpose/scheduling/context.hpp"
#include "predictor/key_sequence.hpp"
#include "predictor/point_spacer.hpp"

namespace deft::scheduling {

/// Tells per-thread streams apart, which all have one handle. Null for any other stream.
using ThreadId = const void*;

struct Stream {
    Stream(Context& owner, CUstream stream, ThreadId thread_id)
        : context(owner), handle(stream), thread(thread_id) {}

    /// Call after each successful submission, on the thread that made it.
    void work_submitted() {
        // Either this sees the capture, or StreamSet::prepare_for_capture() sees this work.
        submitted.fetch_add(1);
        if (thread != nullptr || open_captures.load() > 0) [[unlikely]] {
            mark();
        }
    }
    void mark();

    /// True once Deft has seen all its work finish.
    [[nodiscard]] bool drained() const { return finished.load() == submitted.load(); }

    Context& context;
    CUstream handle;
    ThreadId thread;
    CUevent marker = nullptr;
    bool retired = false;  ///< Its handle is gone. Guarded by the set's lock.
    /// Its context has ended, under a launch that was held. Relaxed: the wake-up from that hold comes later.
    std::atomic<bool> gone{false};

    // Counts of submissions.
    std::atomic<std::uint64_t> submitted{0};
    std::atomic<std::uint64_t> marked{0};
    std::atomic<std::uint64_t> finished{0};

    predictor::PointSpacer spacer;
    predictor::KeySequence keys;
    std::atomic<unsigned> waits_given_up{0};  ///< By sync points, in a row.
};

/// The lock keeps a query away from a stream that is being destroyed, and from a capture that is
/// beginning. Launches do not take it.
class StreamSet {
public:
    Stream& find_or_add(Context& context, CUstream handle, ThreadId thread);

    /// Empty if another thread is using the set, so that this never waits.
    std::optional<bool> all_finished();

    /// Gives the GPU a moment of work in the context last used, so that the driver switches to it now.
    void touch_gpu();

    /// Call after counting the capture in `open_captures`, and before it begins.
    void prepare_for_capture();

    /// The handle is about to go, but its work still counts until it has finished.
    void retire(CUstream handle, ThreadId thread);

    /// Call only while the context is about to end.
    void destroy_markers(const Context& context);

    /// Drops the context's streams without a call to the driver.
    void forget(const Context& context);

    /// Waits, briefly, for a query that is under way. No other begins once `passing_through` is set.
    void wait_for_queries();

private:
    std::timed_mutex mutex_;
    std::list<Stream> streams_;
    std::list<Stream> forgotten_;  ///< The latest only, for launches that still point to them.
    Context* last_used_ = nullptr;
};

}  // namespace deft::scheduling
