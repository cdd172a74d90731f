#include "interpose/scheduling/streams.hpp"

#include <algorithm>
#include <vector>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/work_queues.hpp"

namespace deft::scheduling {
namespace {

using scheduler::Progress;

/// An event without timing holds nothing up. Null if it cannot be made.
CUevent create_marker() {
    CUevent event = nullptr;
    return driver::event_create(&event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS ? event : nullptr;
}

CUevent record_marker(const Stream& stream) {
    const driver::Scope scope(stream.context.handle);
    CUevent event = create_marker();
    if (event != nullptr) {
        driver::event_record(event, stream.handle);
    }
    return event;
}

}  // namespace

Stream* StreamSet::find(const Key& key) {
    const auto found = by_handle_.find(key);
    return found != by_handle_.end() ? &*found->second : nullptr;
}

Stream& StreamSet::find_or_add(Context& context, CUstream handle, ThreadId thread) {
    const Key key{handle, thread, &context};
    std::unique_lock lock(mutex_);
    last_used_ = &context;
    if (Stream* known = find(key)) {
        return *known;
    }
    lock.unlock();
    const driver::Scope scope(context.handle);
    CUevent marker = create_marker();
    lock.lock();
    if (Stream* added_meanwhile = find(key)) {
        if (marker != nullptr) {
            driver::event_destroy(marker);
        }
        return *added_meanwhile;
    }
    Stream& stream = live_.emplace_back(context, handle, thread, meter_.open_queue(), marker);
    by_handle_.emplace(key, std::prev(live_.end()));
    return stream;
}

Progress StreamSet::progress_of(Stream& stream) {
    if (stream.queue.drained()) {
        return Progress::finished;
    }
    // The end of a context may wait for gated work, which gets its minimum share only while it counts.
    const contexts::Use use(stream.context.life);
    return use ? stream.progress(meter_) : Progress::working;
}

Progress StreamSet::sweep_one() {
    Stream& oldest = destroyed_.front();
    const Progress found = progress_of(oldest);
    if (const contexts::Use use(oldest.context.life); use && found == Progress::finished) {
        const driver::Scope scope(oldest.context.handle);
        oldest.destroy_events();
        drop(destroyed_, destroyed_.begin());
    } else {
        destroyed_.splice(destroyed_.end(), destroyed_, destroyed_.begin());
    }
    return found;
}

void StreamSet::drop(Streams& from, Streams::iterator stream) {
    constexpr std::size_t most_dropped = 1024;
    stream->gone.store(true, std::memory_order_relaxed);
    if (stream->runs_kernels.exchange(true)) {
        stream->context.sampler.stream_removed();
    }
    dropped_.splice(dropped_.end(), from, stream);
    meter_.close_queue(stream->queue);
    if (dropped_.size() > most_dropped) {
        dropped_.pop_front();
    }
}

Progress StreamSet::progress() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const runtime::OptionalCall call;
    if (!lock || !call.allowed()) {
        return Progress::unknown;
    }
    // The first stream that works settles the answer.
    Progress all = Progress::finished;
    for (auto stream = live_.begin(); stream != live_.end() && all != Progress::working; ++stream) {
        all = std::min(all, progress_of(*stream));
    }
    for (std::size_t left = destroyed_.size(); left > 0 && all != Progress::working; --left) {
        all = std::min(all, sweep_one());
    }
    if (all == Progress::finished) {
        meter_.all_finished();
    }
    return all;
}

bool StreamSet::are_all_empty() {
    if (progress() != Progress::finished) {
        return false;
    }
    const std::lock_guard lock(mutex_);
    return open_captures.load() == 0 && std::ranges::all_of(live_, [this](Stream& stream) {
               const contexts::Use use(stream.context.life);
               return use && stream.is_empty(meter_);
           });
}

void StreamSet::switch_in() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const runtime::OptionalCall call;
    if (lock && call.allowed() && last_used_ != nullptr && open_captures.load() == 0) {
        if (const contexts::Use use(last_used_->life); use) {
            last_used_->switch_in();  // Its stream holds nothing else, so this does not wait.
        }
    }
}

CUresult StreamSet::wait_outside(Stream& stream, const DriverCall& call) {
    // Further waits count as work. Their markers would take too much of the stream's room.
    const std::size_t most_waits = lack_of_queue_room() == nullptr ? 64 : 1;
    bool has_room = false;
    {
        const std::lock_guard lock(mutex_);
        const driver::Scope scope(stream.context.handle);
        stream.drop_passed_waits(meter_);
        has_room = stream.waits.size() < most_waits;
    }
    if (!has_room) {
        return call();
    }
    OutsideWait wait{stream.queue.submitted(), record_marker(stream)};
    const CUresult result = call();
    wait.passed = record_marker(stream);
    guarded([&] {
        const std::lock_guard lock(mutex_);
        stream.waits.push_back(wait);
    });
    return result;
}

void StreamSet::prepare_for_capture() {
    // A record blocks in a full stream. One that may be full counts as working until the capture ends.
    constexpr unsigned safe_depth = 256;
    const std::lock_guard lock(mutex_);
    for (Stream& stream : live_) {
        if (const contexts::Use use(stream.context.life);
            use && stream.needs_mark() && stream.depth.load(std::memory_order_relaxed) < safe_depth) {
            stream.mark();
        }
    }
}

void StreamSet::retire(CUstream handle, ThreadId thread) {
    std::unique_lock lock(mutex_);
    // A per-thread stream has one handle in each context.
    for (auto found = by_handle_.lower_bound({handle, thread, nullptr});
         found != by_handle_.end() && std::get<0>(found->first) == handle &&
         std::get<1>(found->first) == thread;
         found = by_handle_.lower_bound({handle, thread, nullptr})) {
        const Streams::iterator stream = found->second;
        by_handle_.erase(found);
        if (stream->needs_mark()) {
            lock.unlock();  // The record blocks if the stream is full.
            stream->mark();
            lock.lock();
        }
        if (!stream->gone.load(std::memory_order_relaxed)) {
            stream->destroyed = true;
            destroyed_.splice(destroyed_.end(), live_, stream);
        }
    }
    // Two for each one that comes, so that they cannot pile up in a process that never waits.
    if (const runtime::OptionalCall call; call.allowed()) {
        for (int swept = 0; swept < 2 && !destroyed_.empty(); ++swept) {
            sweep_one();
        }
    }
}

void StreamSet::destroy_markers(const Context& context) {
    const std::lock_guard lock(mutex_);
    for (Streams* streams : {&live_, &destroyed_}) {
        for (Stream& stream : *streams) {
            if (&stream.context == &context) {
                stream.destroy_events();
            }
        }
    }
}

void StreamSet::forget(const Context& context) {
    const std::lock_guard lock(mutex_);
    last_used_ = last_used_ == &context ? nullptr : last_used_;
    std::erase_if(by_handle_, [&context](const auto& each) { return std::get<2>(each.first) == &context; });
    for (Streams* streams : {&live_, &destroyed_}) {
        for (auto next = streams->begin(); next != streams->end();) {
            if (const auto stream = next++; &stream->context == &context) {
                drop(*streams, stream);
            }
        }
    }
}

}  // namespace deft::scheduling
