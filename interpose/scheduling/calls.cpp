#include "interpose/scheduling/calls.hpp"

#include <algorithm>
#include <span>

#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {
namespace {

/// Those that a call may be about: the stream's, or else all.
std::span<Gpu* const> gpus_of(const Stream* stream) {
    const std::span<Gpu* const> all = gpus();
    const auto own = std::ranges::find(all, stream != nullptr ? &stream->context.gpu : nullptr);
    return own != all.end() ? std::span(own, 1) : all;
}

/// An object, since the thread may be cancelled in its wait.
class HostWait {
public:
    explicit HostWait(std::span<Gpu* const> awaited) : awaited_(awaited) {
        for (Gpu* gpu : awaited_) {
            guarded([gpu] { gpu->member().tracker().wait_begins(); });
        }
    }
    ~HostWait() {
        for (Gpu* gpu : awaited_) {
            gpu->member().tracker().wait_ends();
        }
    }
    HostWait(const HostWait&) = delete;
    HostWait& operator=(const HostWait&) = delete;

private:
    std::span<Gpu* const> awaited_;
};

CUresult wait_on(std::span<Gpu* const> awaited, const DriverCall& call) {
    const HostWait wait(awaited);
    return call();
}

CUresult query_on(std::span<Gpu* const> asked, const DriverCall& call) {
    const CUresult result = call();
    for (Gpu* gpu : asked) {
        guarded([&] { gpu->member().tracker().queried(result != CUDA_ERROR_NOT_READY); });
    }
    return result;
}

}  // namespace

CUresult host_waits(const DriverCall& call) {
    return wait_on(gpus(), call);
}

void check_for_completion() {
    for (Gpu* gpu : gpus()) {
        scheduler::Member& member = gpu->member();
        guarded([&member] { member.profiler().launch_log().waited(member.poller().check()); });
    }
}

CUresult ask_about_work(Asking asking, CUstream handle, const DriverCall& call) {
    Stream* const stream = handle != nullptr ? find_known_stream(handle) : nullptr;
    const auto submitted = stream != nullptr ? stream->queue.submitted() : std::chrono::nanoseconds(0);
    const CUresult result = (asking == Asking::wait ? wait_on : query_on)(gpus_of(stream), call);
    if (result == CUDA_SUCCESS) {
        // Looked up again, since it may have been destroyed meanwhile.
        if (stream != nullptr && find_known_stream(handle) == stream) {
            stream->context.gpu.member().meter().finish(stream->queue, submitted);
        }
        check_for_completion();
    }
    return result;
}

CUresult wait_outside(CUstream handle, const DriverCall& call) {
    Stream* stream = nullptr;
    guarded([&] { stream = find_stream(handle); });
    return stream != nullptr && driver::runs_work(handle)
               ? stream->context.gpu.streams().wait_outside(*stream, call)
               : call();
}

void capture_begins(CUstream origin) {
    if (!gpus().empty()) {
        check_for_completion();  // The last chance to ask the legacy stream.
        guarded([origin] { add_capture(origin); });
    }
    for (Gpu* gpu : gpus()) {
        gpu->streams().prepare_for_capture();
    }
}

void capture_ended(CUstream origin) {
    if (open_captures.load() > 0 && !gpus().empty()) {
        drop_capture(origin);
    }
}

void stream_ends(CUstream stream) {
    // The driver refuses to destroy a default stream.
    if (stream != nullptr && !driver::is_default_stream(stream)) {
        invalidate_stream_caches();
        for (Gpu* gpu : gpus()) {
            guarded([&] { gpu->streams().retire(stream, nullptr); });
        }
        capture_ended(stream);
    }
}

void context_begins(const contexts::Context& context) {
    adopt(context.handle);
}

void context_about_to_end(const contexts::Context& context) {
    if (Gpu* gpu = find_gpu(context.device)) {
        gpu->contexts().collect_timings_in(context.life);
        if (context.kind == contexts::Kind::green) {
            gpu->contexts().destroy_handles_in(context.life);
        }
    }
}

void context_ended(const contexts::Context& context) {
    if (Gpu* gpu = find_gpu(context.device)) {
        gpu->contexts().forget(context.life);
    }
}

}  // namespace deft::scheduling
