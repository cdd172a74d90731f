#include "interpose/recording/calls.hpp"

#include "interpose/recording/recorder.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/captures.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "interpose/scheduling/stream_cache.hpp"
#include "shm/file/clock.hpp"

namespace deft::recording {
namespace {

using report::Part;
using scheduling::Stream;
using Target = Recorder::Target;

/// Calls `action(recorder, stream)` unless the process is not recorded, or the stream is being captured.
template <typename Action>
void on_stream(CUstream handle, const Action& action) {
    Recorder* const recorder = Recorder::get();
    if (recorder == nullptr ||
        (scheduling::open_captures.load(std::memory_order_relaxed) > 0 && !driver::runs_work(handle))) {
        return;
    }
    guarded([&] {
        if (Stream* const stream = scheduling::find_stream(handle)) {
            action(*recorder, *stream);
        }
    });
}

CUresult submit(const DriverCall& call, CUstream handle, const scheduling::Work& work,
                scheduling::WorkKind kind, Part part) {
    std::optional<Recorder::Submitting> submitting;
    on_stream(handle, [&](Recorder& recorder, Stream& stream) {
        submitting = recorder.begin_work(stream, work, kind);
    });
    const CUresult result = call();
    if (Recorder* const recorder = Recorder::get(); recorder != nullptr && submitting) {
        guarded([&] { recorder->end_work(*submitting, part, result == CUDA_SUCCESS); });
    }
    return result;
}

// Each is empty if the call is not recorded. Ask before the call: after it, the handle may be gone.

std::optional<Target> target_of(CUstream handle) {
    std::optional<Target> target;
    on_stream(handle, [&](Recorder& recorder, Stream& stream) { target = recorder.target_of(stream); });
    return target;
}

/// Null is the current one, which may have ended: a wait for an event does not need it.
std::optional<Target> target_of_context(CUcontext context) {
    std::optional<Target> target;
    if (Recorder* const recorder = Recorder::get()) {
        guarded(
            [&] { target = recorder->target_of(context != nullptr ? context : driver::current_context()); });
    }
    return target;
}

CUresult wait(const DriverCall& call, const std::optional<Target>& target, Recorder::Wait described) {
    described.call.blocks = true;
    described.call.begin = shm::now();
    const CUresult result = call();
    described.call.end = shm::now();
    if (Recorder* const recorder = Recorder::get(); recorder != nullptr && target && result == CUDA_SUCCESS) {
        guarded([&] { recorder->add_wait(*target, described); });
    }
    return result;
}

CUresult sync(const DriverCall& call, const char* name, const std::optional<Target>& target, bool drains) {
    return wait(call, target, {name, {.part = Part::syncs}, drains, {.syncs = 1}});
}

}  // namespace

CUresult launch(const DriverCall& call, CUstream stream, const scheduling::Work& work,
                scheduling::WorkKind kind) {
    return submit(call, stream, work, kind, Part::launches);
}

CUresult copy(const DriverCall& call, CUstream stream, const scheduling::Work& work, bool synchronous,
              const std::function<Transfer()>& describe) {
    if (Recorder::get() == nullptr) {
        return call();
    }
    const Transfer transfer = describe();
    const bool pageable = transfer.touches(Memory::pageable);
    const bool reads = transfer.reads_a_result();
    if (!pageable && !(synchronous && transfer.touches(Memory::pinned))) {
        scheduling::Work keyed = work;  // The generic call goes either way, at different speeds.
        keyed.shape = predictor::combine(
            predictor::combine(work.shape, transfer.bytes),
            static_cast<unsigned>(transfer.target) * 4U + static_cast<unsigned>(transfer.source));
        return submit(call, stream, keyed, scheduling::WorkKind::copy, reads ? Part::syncs : Part::launches);
    }
    // A copy from pageable memory returns once its data is staged, which may be before earlier work ends.
    const bool drains = transfer.source != Memory::pageable;
    const std::optional<Target> target = target_of(stream);
    if (reads) {
        return wait(call, target, {work.call, {.part = Part::syncs}, drains, {.copies = 1, .syncs = 1}});
    }
    const report::Counts counts{
        .copies = 1, .pageable_copies = pageable ? 1U : 0U, .pageable_bytes = pageable ? transfer.bytes : 0};
    return wait(call, target,
                {work.call, {.part = pageable ? Part::pageable_copies : Part::copies}, drains, counts});
}

CUresult wait_for_stream(const DriverCall& call, const char* name, CUstream stream) {
    return sync(call, name, target_of(stream), true);
}

CUresult wait_for_context(const DriverCall& call, const char* name, CUcontext context) {
    return sync(call, name, target_of_context(context), true);
}

CUresult wait_for_event(const DriverCall& call, const char* name) {
    return sync(call, name, target_of_context(nullptr), false);
}

CUresult record_event(const DriverCall& call, CUevent event, CUstream stream) {
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        on_stream(stream, [&](Recorder& recorder, Stream& found) { recorder.event_recorded(event, found); });
    }
    return result;
}

CUresult await_event(const DriverCall& call, CUevent event, CUstream stream) {
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        on_stream(stream, [&](Recorder& recorder, Stream& found) { recorder.event_awaited(event, found); });
    }
    return result;
}

CUresult host_call(const DriverCall& call, Part part) {
    const nanoseconds begin = shm::now();
    const CUresult result = call();
    const report::Call timed{begin, shm::now(), part, part == Part::allocation};
    if (Recorder* const recorder = Recorder::get()) {
        const bool allocated = result == CUDA_SUCCESS && part == Part::allocation;
        CUcontext context = allocated ? driver::current_context() : nullptr;
        guarded([&] { recorder->add_host_call(context, timed); });
    }
    return result;
}

void context_begins(const contexts::Context& context) {
    if (const scheduling::Context* const scheduled = scheduling::adopt(context.handle)) {
        Recorder::context_begins(*scheduled, context.began_empty);
    }
}

void context_about_to_end(const contexts::Context& context) {
    if (Recorder* const recorder = Recorder::get();
        recorder != nullptr && context.kind == contexts::Kind::green) {
        recorder->destroy_events_in(context);
    }
}

void context_ended(const contexts::Context& context) {
    if (Recorder* const recorder = Recorder::get()) {
        recorder->forget(context);
    }
}

}  // namespace deft::recording
