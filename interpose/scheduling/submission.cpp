#include "interpose/scheduling/submission.hpp"

#include <algorithm>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/scheduler.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {
namespace {

std::atomic<std::uint64_t>& counter_for(shm::Slot& slot, WorkKind kind) {
    if (kind == WorkKind::kernel) {
        return slot.launches;
    }
    return kind == WorkKind::graph ? slot.graph_launches : slot.copies;
}

}  // namespace

Submission::Submission(CUstream handle, WorkKind kind) : kind_(kind) {
    // A capture that Deft missed would only be counted as work: whatever adds to a stream asks again.
    if (passing_through.load(std::memory_order_relaxed) ||
        (open_captures.load(std::memory_order_relaxed) > 0 && !driver::runs_work(handle))) {
        return;
    }
    guarded([&] {
        stream_ = find_stream(handle);
        if (stream_ != nullptr) {
            Gpu& gpu = stream_->context.gpu;
            change_ = gpu.activity().submission_begins();
            const shm::Gate gate = gpu.membership().gate();
            if (change_ != Activity::Change::none && gate.waits_in_line()) {
                Scheduler::wake_watchdog();  // It keeps the line moving.
            }
            outranked_ = gate.outranked();
            profiled_ = outranked_ || gpu.profiler().wants_launches();
        }
    });
}

Submission::~Submission() {
    if (stream_ != nullptr) {
        Gpu& gpu = stream_->context.gpu;
        gpu.activity().submission_ends();
        // Only now, so that the system call overlaps the work on the GPU.
        if (change_ != Activity::Change::none) {
            gpu.completion().hurry(
                std::chrono::milliseconds(change_ == Activity::Change::burst_resumed ? 1 : 0));
        }
    }
}

bool Submission::abandoned() const {
    return passing_through.load(std::memory_order_relaxed) || stream_->gone.load(std::memory_order_relaxed);
}

void Submission::prepare(const Work& work) {
    if (change_ == Activity::Change::burst_began) {
        stream_->context.gpu.activity().set_first_work(work.shape +
                                                       reinterpret_cast<std::uintptr_t>(work.function));
    }
    if (profiled_) {
        guarded([&] { place_and_profile(work); });
    }
}

void Submission::place_and_profile(const Work& work) {
    Gpu& gpu = stream_->context.gpu;
    profiling::Profiler& profiler = gpu.profiler();
    profiling::Sampler& sampler = stream_->context.sampler;
    const bool recorded = profiler.recorder().has_room();
    const auto entered = recorded ? shm::now() : std::chrono::nanoseconds(0);

    const bool is_kernel = work.function != nullptr;
    const auto function =
        is_kernel ? profiler.names().find(work.function) : predictor::key_of_text(work.call);
    const bool drained = stream_->drained();
    const predictor::WorkKey key = stream_->keys.next(function.value_or(0), work.shape, drained);
    auto estimate = profiler.durations().kernels.estimate(key);
    if (work.duration) {
        estimate = {work.duration, false};
    } else if (!sampler.enabled() && !estimate.duration) {
        estimate.duration = profiling::typical_kernel;  // It would stay unknown, and get a point each time.
    }
    const auto earlier_work =
        gpu.activity().add_gpu_time(estimate.duration.value_or(profiling::typical_kernel));

    if (drained) {
        stream_->spacer.restart();
    }
    has_point_ = outranked_ &&
                 gpu.points().before(*stream_, estimate.duration, kind_ == WorkKind::graph, earlier_work);
    if (abandoned()) {
        return;
    }
    if (!function) {
        unnamed_ = work.function;  // Its first launch may load it, and is no fair sample anyway.
        return;
    }
    const auto placed = recorded ? shm::now() : entered;
    sample_ = work.duration ? nullptr : sampler.begin_launch(stream_->handle, key, estimate);
    if (recorded) {
        Recording& recording = recording_.emplace(Recording{});
        recording.entry.key = key;
        recording.entry.function = *function;
        recording.entry.call = is_kernel ? nullptr : work.call;
        recording.entry.graph = kind_ == WorkKind::graph ? work.shape : 0;
        if (has_point_ && gpu.points().uses_gates()) {
            recording.entry.gate_ns =
                static_cast<std::uint16_t>(std::min<std::int64_t>((placed - entered).count(), UINT16_MAX));
        }
        recording.times = {entered, placed};
        recording.stream_was_drained = drained;
    }
}

void Submission::finish_profiling(bool succeeded) {
    profiling::Profiler& profiler = stream_->context.gpu.profiler();
    stream_->context.sampler.finish(sample_, stream_->handle, succeeded);
    if (succeeded && unnamed_ != nullptr) {
        const driver::Scope scope(stream_->context.handle);
        profiler.names().learn(unnamed_);
    }
    // After the launch, so that the GPU need not wait for it.
    if (change_ != Activity::Change::none) {
        stream_->context.sampler.collect();
    }
    if (succeeded && recording_) {
        profiler.recorder().launched(recording_->entry, recording_->times, recording_->stream_was_drained);
    }
}

void Submission::piece_submitted() {
    if (abandoned()) {
        profiled_ = false;
        return;
    }
    guarded([&] { finish_profiling(true); });
    stream_->work_submitted();
    sample_ = nullptr;
    recording_.reset();
}

CUresult Submission::conclude(CUresult result) {
    if (stream_ == nullptr || abandoned()) {
        return result;
    }
    if (profiled_) {
        guarded([&] { finish_profiling(result == CUDA_SUCCESS); });
    }
    // A gate stays in the stream if its launch fails, and only an active process gets turns to pass it.
    if (result == CUDA_SUCCESS || has_point_) {
        stream_->work_submitted();
    }
    if (result == CUDA_SUCCESS) {
        counter_for(stream_->context.gpu.membership().slot(), kind_).fetch_add(1, std::memory_order_relaxed);
    }
    return result;
}

}  // namespace deft::scheduling
