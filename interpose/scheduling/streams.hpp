#pragma once

#include <list>
#include <map>
#include <mutex>
#include <tuple>

#include "interpose/scheduling/stream.hpp"

namespace deft::scheduling {

/// One GPU's streams. The lock keeps a query away from a stream that is being destroyed, and from a capture
/// that is beginning. Launches do not take it, and it is not held across a call that can wait for the GPU.
class StreamSet {
public:
    explicit StreamSet(scheduler::Meter& meter) : meter_(meter) {}

    Stream& find_or_add(Context& context, CUstream handle, ThreadId thread);

    /// Of all streams together. It does not wait for the lock.
    scheduler::Progress progress();

    /// Stricter than `finished`: no stream so much as waits for the host. False during a capture.
    bool are_all_empty();

    /// In the context last used.
    void switch_in();

    /// Makes the application's call, which makes the stream wait for something outside the process's own
    /// work.
    CUresult wait_outside(Stream& stream, const DriverCall& call);

    /// Call after counting the capture in `open_captures`, and before it begins.
    void prepare_for_capture();

    /// The handle is about to go, but its work still counts until it has finished.
    void retire(CUstream handle, ThreadId thread);

    /// Call only while the context is about to end.
    void destroy_markers(const Context& context);

    /// Drops the context's streams without a call to the driver.
    void forget(const Context& context);

private:
    using Streams = std::list<Stream>;
    using Key = std::tuple<CUstream, ThreadId, const Context*>;

    /// Null if there is none.
    Stream* find(const Key& key);
    scheduler::Progress progress_of(Stream& stream);
    /// Drops the oldest destroyed stream if it has finished, and otherwise makes it the newest.
    scheduler::Progress sweep_one();
    void drop(Streams& from, Streams::iterator stream);

    scheduler::Meter& meter_;
    std::mutex mutex_;
    Streams live_;
    std::map<Key, Streams::iterator> by_handle_;
    Streams destroyed_;
    Streams dropped_;  ///< The latest only, for launches that still point to them.
    Context* last_used_ = nullptr;
};

}  // namespace deft::scheduling
