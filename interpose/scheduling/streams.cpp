#include "interpose/scheduling/streams.hpp"

#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::scheduling {
namespace {

/// An error counts as finished: such work will never run. The caller holds the set's lock.
bool check_finished(Stream& stream) {
    const std::uint64_t submitted = stream.submitted.load();
    if (stream.finished.load() == submitted) {
        return true;
    }
    const driver::Scope scope(stream.context.handle);
    CUresult result = CUDA_ERROR_NOT_READY;
    if (stream.marked.load() >= submitted) {
        result = stream.marker != nullptr ? driver::event_query(stream.marker) : CUDA_ERROR_INVALID_HANDLE;
    } else if (stream.retired) {
        result = CUDA_ERROR_INVALID_HANDLE;
    } else if (stream.thread == nullptr && open_captures.load() == 0) {
        // Asked although no capture is counted, since a newer driver may have a new way to begin one.
        CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
        result = driver::stream_capture_status(stream.handle, &status);
        if (result == CUDA_SUCCESS) {
            result = status == CU_STREAM_CAPTURE_STATUS_NONE ? driver::stream_query(stream.handle)
                                                             : CUDA_ERROR_NOT_READY;
        }
    }
    if (result == CUDA_ERROR_NOT_READY) {
        return false;
    }
    stream.finished.store(submitted);
    return true;
}

void mark_if_needed(Stream& stream) {
    // Not the legacy stream: an event there would order the other streams' work in a way that the application
    // did not ask for. Its work counts as running until the capture ends.
    if (stream.handle != CU_STREAM_LEGACY && stream.thread == nullptr && !stream.retired &&
        !stream.drained() && stream.marked.load() < stream.submitted.load()) {
        stream.mark();
    }
}

}  // namespace

void Stream::mark() {
    const driver::Scope scope(context.handle);
    const std::uint64_t covered = submitted.load();
    if (marker != nullptr && driver::runs_work(handle)) {
        driver::event_record(marker, handle);
    }
    // Also without a new record: better idle too early than active for ever.
    std::uint64_t seen = marked.load();
    while (seen < covered && !marked.compare_exchange_weak(seen, covered)) {
    }
}

Stream& StreamSet::find_or_add(Context& context, CUstream handle, ThreadId thread) {
    const std::lock_guard lock(mutex_);
    last_used_ = &context;
    for (Stream& stream : streams_) {
        if (&stream.context == &context && stream.handle == handle && stream.thread == thread &&
            !stream.retired) {
            return stream;
        }
    }
    Stream& stream = streams_.emplace_back(context, handle, thread);
    const driver::Scope scope(context.handle);
    driver::event_create(&stream.marker, CU_EVENT_DISABLE_TIMING);
    return stream;
}

std::optional<bool> StreamSet::all_finished() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
        return std::nullopt;
    }
    const runtime::OptionalCall call;
    if (!call.allowed() || passing_through.load()) {
        return false;
    }
    bool finished = true;
    streams_.remove_if([&finished](Stream& stream) {
        // The end of a context may wait for gated work, which runs only while the process is active.
        const contexts::Use use(stream.context.life);
        if (!use) {
            finished = finished && stream.drained();
            return false;
        }
        // Once the answer is known, only retired streams are still asked, so that they cannot pile up.
        if ((!finished && !stream.retired) || !check_finished(stream)) {
            finished = false;
            return false;
        }
        if (stream.retired && stream.marker != nullptr) {
            const driver::Scope scope(stream.context.handle);
            driver::event_destroy(stream.marker);
        }
        return stream.retired;
    });
    return finished;
}

void StreamSet::touch_gpu() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const runtime::OptionalCall call;
    if (lock && call.allowed() && last_used_ != nullptr && !passing_through.load() &&
        open_captures.load() == 0) {
        last_used_->touch_gpu();
    }
}

void StreamSet::prepare_for_capture() {
    const std::lock_guard lock(mutex_);
    for (Stream& stream : streams_) {
        if (const contexts::Use use(stream.context.life); use) {
            mark_if_needed(stream);
        }
    }
}

void StreamSet::retire(CUstream handle, ThreadId thread) {
    const std::lock_guard lock(mutex_);
    for (Stream& stream : streams_) {
        if (stream.handle == handle && stream.thread == thread) {
            mark_if_needed(stream);
            stream.retired = true;
        }
    }
}

void StreamSet::destroy_markers(const Context& context) {
    const std::lock_guard lock(mutex_);
    for (Stream& stream : streams_) {
        if (&stream.context == &context && stream.marker != nullptr) {
            driver::event_destroy(std::exchange(stream.marker, nullptr));
        }
    }
}

void StreamSet::forget(const Context& context) {
    constexpr std::size_t most_forgotten = 1024;
    const std::lock_guard lock(mutex_);
    last_used_ = last_used_ == &context ? nullptr : last_used_;
    while (forgotten_.size() > most_forgotten) {
        forgotten_.pop_front();
    }
    for (auto next = streams_.begin(); next != streams_.end();) {
        if (const auto stream = next++; &stream->context == &context) {
            stream->gone.store(true, std::memory_order_relaxed);
            forgotten_.splice(forgotten_.end(), streams_, stream);
        }
    }
}

void StreamSet::wait_for_queries() {
    const std::unique_lock lock(mutex_, std::chrono::milliseconds(500));
}

}  // namespace deft::scheduling
