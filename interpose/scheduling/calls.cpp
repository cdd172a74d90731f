#include "interpose/scheduling/calls.hpp"

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/scheduler.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {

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

void context_begins(const contexts::Context& context) {
    Scheduler::adopt(context.handle);
}

void context_about_to_end(const contexts::Context& context) {
    if (Gpu* gpu = Scheduler::find_gpu(context.device);
        gpu != nullptr && context.kind == contexts::Kind::green) {
        gpu->destroy_handles_in(context.life);
    }
}

void context_ended(const contexts::Context& context) {
    if (Gpu* gpu = Scheduler::find_gpu(context.device)) {
        gpu->forget(context.life);
    }
}

}  // namespace deft::scheduling
