#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

constexpr const char* kernels_ptx =
#include "kernels.inc"
    ;

CUstream create_stream(const Driver& cuda, const std::string& name) {
    CUstream stream = nullptr;
    cuda.cuStreamCreate(&stream, name.starts_with("blocking") ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
    return stream;
}

}  // namespace

Request::Request(Json arguments, const Route& route) : arguments_(std::move(arguments)), route_(&route) {}

// Neither the driver nor the pages are freed: kernels may still be running when the process exits.
const Driver& Request::cuda() const {
    static const auto* const driver = new Driver(*route_);
    return *driver;
}

Gpu& Request::gpu_at(int device) {
    static auto* const gpus = new std::array<Gpu, 8>;
    return gpus->at(static_cast<std::size_t>(device));
}

Objects& Request::use() const {
    cuda().cuCtxSetCurrent(gpu().objects.context);
    return gpu().objects;
}

CUstream Request::stream() const {
    const std::string name = text("stream", "default");
    auto& streams = use().streams;
    const std::scoped_lock lock(gpu().mutex);
    if (!streams.contains(name)) {
        streams[name] = create_stream(cuda(), name);
    }
    return streams[name];
}

CUevent Request::event(const char* key) const {
    auto& events = use().events;
    const std::scoped_lock lock(gpu().mutex);
    CUevent& event = events[text(key, key)];
    if (event == nullptr) {
        cuda().cuEventCreate(&event, 0U);
    }
    return event;
}

// Everything is made now: loading a kernel or creating a stream can block behind a running kernel.
void Request::open() const {
    Objects made;
    cuda().cuInit(0U);
    if (text("context") == "created") {
        const unsigned flags = get("blocking_sync", false) ? CU_CTX_SCHED_BLOCKING_SYNC : CU_CTX_SCHED_AUTO;
        cuda().cuCtxCreate_v2(&made.context, flags, device());
    } else {
        cuda().cuDevicePrimaryCtxRetain(&made.context, device());
    }
    cuda().cuCtxSetCurrent(made.context);

    CUmodule module = nullptr;
    cuda().cuModuleLoadData(&module, kernels_ptx);
    for (const char* name : {"spin", "wait_flag", "set_flag", "meet", "ncclMeet"}) {
        cuda().cuModuleGetFunction(&made.kernels[name], module, name);
    }
    cuda().cuMemHostRegister_v2(&gpu().page, sizeof(Page), unsigned{CU_MEMHOSTREGISTER_DEVICEMAP});
    cuda().cuMemHostGetDevicePointer_v2(&made.page, &gpu().page, 0U);
    cuda().cuMemAlloc_v2(&made.first_buffer, buffer_size);
    cuda().cuMemAlloc_v2(&made.second_buffer, buffer_size);

    made.streams = {{"default", nullptr}, {"legacy", CU_STREAM_LEGACY}, {"per_thread", CU_STREAM_PER_THREAD}};
    for (const char* name : {"side", "side2", "blocking"}) {
        made.streams[name] = create_stream(cuda(), name);
    }
    gpu().objects = made;
}

}  // namespace deft::apps
