#include "interpose/scheduling/calls.hpp"

#include "interpose/scheduling/scheduler.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {

void check_for_completion() {
    Scheduler::for_each_gpu([](Gpu& gpu) {
        gpu.completion().check();
        gpu.profiler().recorder().waited(!gpu.activity().snapshot().running());
    });
}

void capture_begins() {
    check_for_completion();  // The last chance to ask the legacy stream.
    open_captures.fetch_add(1);
    Scheduler::for_each_gpu([](Gpu& gpu) { gpu.streams().prepare_for_capture(); });
}

void capture_ended() {
    // Never below zero: the capture may have begun through a call that Deft does not know.
    int count = open_captures.load();
    while (count > 0 && !open_captures.compare_exchange_weak(count, count - 1)) {
    }
}

void stream_ends(CUstream stream) {
    // The driver refuses to destroy a default stream.
    if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
        invalidate_stream_caches();
        Scheduler::for_each_gpu([stream](Gpu& gpu) { gpu.streams().retire(stream, nullptr); });
    }
}

void context_begins(CUcontext context, bool primary) {
    guarded([&] { Scheduler::adopt(context, primary); });
}

void context_ends(CUcontext context) {
    if (context != nullptr) {
        Scheduler::for_each_gpu([context](Gpu& gpu) { gpu.forget(context); });
    }
}

void primary_context_ends(CUdevice device) {
    if (Gpu* gpu = Scheduler::find_gpu(device)) {
        gpu->forget(nullptr);
    }
}

CUresult release_primary_context(CUdevice device, CUresult (*release)(CUdevice)) {
    Gpu* gpu = Scheduler::find_gpu(device);
    return gpu != nullptr ? gpu->release_primary(release) : release(device);
}

}  // namespace deft::scheduling
