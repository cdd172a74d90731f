#include "interpose/scheduling/calls.hpp"

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/scheduler.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {
namespace {

/// An exit handler may end a context and then destroy a graph, with which Deft's events go. This takes no
/// lock, since the exit may have interrupted its holder.
CUresult end_unscheduled(const DriverCall& end) {
    if (passing_through.load()) {
        ContextLife::end_all();
    }
    return end();
}

}  // namespace

void check_for_completion() {
    Scheduler::for_each_gpu([](Gpu& gpu) { gpu.profiler().recorder().waited(gpu.completion().check()); });
}

CUresult wait_for_stream(CUstream handle, CUresult (*wait)(CUstream), CUstream argument) {
    Stream* const stream = find_known_stream(handle);
    const std::uint64_t submitted = stream != nullptr ? stream->submitted.load() : 0;
    const CUresult result = wait(argument);
    if (result == CUDA_SUCCESS) {
        // Looked up again, since it may have been destroyed meanwhile.
        if (stream != nullptr && find_known_stream(handle) == stream) {
            stream->finished.store(submitted);
        }
        check_for_completion();
    }
    return result;
}

void capture_begins(CUstream origin) {
    if (!passing_through.load()) {
        check_for_completion();  // The last chance to ask the legacy stream.
        guarded([origin] { add_capture(origin); });
        Scheduler::for_each_gpu([](Gpu& gpu) { gpu.streams().prepare_for_capture(); });
    }
}

void capture_ended(CUstream origin) {
    if (!passing_through.load() && open_captures.load() > 0) {
        drop_capture(origin);
    }
}

void stream_ends(CUstream stream) {
    // The driver refuses to destroy a default stream.
    if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
        invalidate_stream_caches();
        Scheduler::for_each_gpu([stream](Gpu& gpu) { gpu.streams().retire(stream, nullptr); });
        capture_ended(stream);
    }
}

void context_begins(CUcontext context, bool independent) {
    guarded([&] { Scheduler::adopt(context, independent); });
}

CUresult destroy_context(CUcontext context, const DriverCall& destroy) {
    Gpu* owner = nullptr;
    Scheduler::for_each_gpu([&](Gpu& gpu) { owner = gpu.knows(context) ? &gpu : owner; });
    return owner != nullptr ? owner->end_context(context, destroy) : end_unscheduled(destroy);
}

CUresult reset_primary_context(CUdevice device, const DriverCall& reset) {
    Gpu* gpu = Scheduler::find_gpu(device);
    return gpu != nullptr ? gpu->end_context(nullptr, reset) : end_unscheduled(reset);
}

CUresult retain_primary_context(CUdevice device, const DriverCall& retain) {
    Gpu* gpu = Scheduler::find_gpu(device);
    return gpu != nullptr ? gpu->retain_primary(retain) : retain();
}

CUresult release_primary_context(CUdevice device, const DriverCall& release) {
    Gpu* gpu = Scheduler::find_gpu(device);
    return gpu != nullptr ? gpu->release_primary(release) : end_unscheduled(release);
}

CUresult destroy_green_context(CUgreenCtx green, const DriverCall& destroy) {
    CUcontext context = nullptr;
    CUdevice device = -1;
    if (!passing_through.load() && driver::context_of_green(&context, green) == CUDA_SUCCESS) {
        const driver::Scope scope(context);
        driver::context_device(&device);
    }
    const auto release = [&] { return release_primary_context(device, destroy); };
    return destroy_context(context, std::cref(release));
}

}  // namespace deft::scheduling
