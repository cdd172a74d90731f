// A context's stack, sharing its memory, green contexts, and objects that come and go.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <thread>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

constexpr const char* recursion_ptx =
#include "recursion.inc"
    ;

CUfunction load_recursion(const Request& request) {
    const Driver& cuda = request.cuda();
    if (request.text("from") == "library") {
        CUlibrary library = nullptr;
        CUkernel kernel = nullptr;
        CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
        void* yes = &option;
        cuda.cuLibraryLoadData(&library, recursion_ptx, nullptr, nullptr, 0U, &option, &yes, 1U);
        if (!request.get("only_load", false)) {
            cuda.cuLibraryGetKernel(&kernel, library, "recurse");
        }
        return reinterpret_cast<CUfunction>(kernel);
    }
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    std::string image = recursion_ptx;
    cuda.cuModuleLoadData(&module, image.c_str());
    image.assign(image.size(), ' ');  // The driver has its own copy by now.
    if (!request.get("only_load", false)) {
        cuda.cuModuleGetFunction(&function, module, "recurse");
    }
    return function;
}

Json recurse(const Request& request) {
    Objects& objects = request.use();
    if (CUfunction function = load_recursion(request)) {
        objects.kernels["recurse"] = function;
        launch_kernel(request, "recurse",
                      {objects.page + offsetof(Page, word), request.get<std::uint64_t>("depth", 10)});
    }
    return {};
}

Json count_objects(const Request& request) {
    std::size_t count = 0;
    request.cuda().cuCtxGetLimit(&count, CU_LIMIT_MAX);
    return {{"count", count}};
}

Json stack_limit(const Request& request) {
    request.use();
    if (const int bytes = request.get("set", -1); bytes >= 0) {
        request.cuda().cuCtxSetLimit(CU_LIMIT_STACK_SIZE, static_cast<std::size_t>(bytes));
    }
    std::size_t shown = 0;
    request.cuda().cuCtxGetLimit(&shown, CU_LIMIT_STACK_SIZE);
    // The real one comes by glibc's own dlsym, which no preload is in the way of.
    const auto plain_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
    void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    std::size_t real = 0;
    reinterpret_cast<decltype(&cuCtxGetLimit)>(plain_dlsym(library, "cuCtxGetLimit"))(&real,
                                                                                      CU_LIMIT_STACK_SIZE);
    return {{"shown", shown}, {"real", real}};
}

Json export_memory(const Request& request) {
    CUipcMemHandle handle{};
    request.cuda().cuIpcGetMemHandle(&handle, request.get("id", request.use().first_buffer));
    return {};
}

/// Unlike every other command, it does not begin by making the context current.
Json ask_if_capturing(const Request& request) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    request.cuda().cuStreamIsCapturing(request.gpu().objects.streams.at("side"), &status);
    return {{"capturing", status != CU_STREAM_CAPTURE_STATUS_NONE}};
}

/// For functions that only these commands need, and that older drivers lack.
#define LOOK_UP(name, version)                                                                         \
    Checked<decltype(&(name))> {                                                                       \
        #name, reinterpret_cast<decltype(&(name))>(request.cuda().look_up(#name, version, 0).function) \
    }

/// The simulated driver needs no description of the resources.
Json open_green(const Request& request) {
    CUgreenCtx green = nullptr;
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    LOOK_UP(cuGreenCtxCreate, 12040)
    (&green, nullptr, request.device(), unsigned{CU_GREEN_CTX_DEFAULT_STREAM});
    LOOK_UP(cuCtxFromGreenCtx, 12040)(&context, green);
    request.cuda().cuCtxSetCurrent(context);
    request.cuda().cuStreamCreate(&stream, unsigned{CU_STREAM_NON_BLOCKING});
    request.gpu().objects.streams["green"] = stream;
    if (const auto bytes = request.get<std::size_t>("allocate", 0)) {
        CUdeviceptr address = 0;
        request.cuda().cuMemAlloc_v2(&address, bytes);
    }
    request.cuda().cuCtxSetCurrent(nullptr);
    return {{"green", reinterpret_cast<std::uintptr_t>(green)}};
}

Json close_green(const Request& request) {
    request.cuda().cuStreamDestroy_v2(request.gpu().objects.streams.extract("green").mapped());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    LOOK_UP(cuGreenCtxDestroy, 12040)(reinterpret_cast<CUgreenCtx>(request.get<std::uintptr_t>("green", 0)));
    return {};
}

Json context_id(const Request& request) {
    unsigned long long id = 0;
    LOOK_UP(cuCtxGetId, 12000)(request.use().context, &id);
    return {{"id", id}};
}

/// Makes a module and an allocation in the current context, and leaves them to end with it.
void furnish(const Request& request) {
    CUmodule module = nullptr;
    CUdeviceptr address = 0;
    request.cuda().cuModuleLoadData(&module, recursion_ptx);
    request.cuda().cuMemAlloc_v2(&address, std::size_t{1});
}

void cycle_context(const Request& request, const std::string& kind) {
    const Driver& cuda = request.cuda();
    CUcontext context = nullptr;
    if (kind == "context") {
        cuda.cuCtxCreate_v2(&context, 0U, request.device());
        furnish(request);
        cuda.cuCtxDestroy_v2(context);
    } else if (kind == "primary") {
        cuda.cuDevicePrimaryCtxRetain(&context, request.device());
        cuda.cuCtxSetCurrent(context);
        furnish(request);
        cuda.cuCtxSetCurrent(nullptr);
        cuda.cuDevicePrimaryCtxRelease_v2(request.device());
    } else {
        CUgreenCtx green = nullptr;
        LOOK_UP(cuGreenCtxCreate, 12040)
        (&green, nullptr, request.device(), unsigned{CU_GREEN_CTX_DEFAULT_STREAM});
        LOOK_UP(cuGreenCtxDestroy, 12040)(green);
    }
}

void cycle_memory(const Request& request, const std::string& kind) {
    constexpr std::size_t bytes = 2U << 20U;
    const Driver& cuda = request.cuda();
    const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, {request.device()}};
    CUdeviceptr address = 0;
    if (kind == "array") {
        const CUDA_ARRAY_DESCRIPTOR shape{64, 64, CU_AD_FORMAT_FLOAT, 1};
        CUarray array = nullptr;
        cuda.cuArrayCreate_v2(&array, &shape);
        cuda.cuArrayDestroy(array);
    } else if (kind == "handle") {
        CUmemAllocationProp properties{};
        properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location;
        CUmemGenericAllocationHandle handle = 0;
        cuda.cuMemCreate(&handle, bytes, &properties, 0ULL);
        cuda.cuMemAddressReserve(&address, bytes, std::size_t{0}, CUdeviceptr{0}, 0ULL);
        cuda.cuMemMap(address, bytes, std::size_t{0}, handle, 0ULL);
        cuda.cuMemRelease(handle);
        cuda.cuMemUnmap(address, bytes);
    } else if (kind == "pool") {
        CUmemPoolProps properties{};
        properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location;
        CUmemoryPool pool = nullptr;
        cuda.cuMemPoolCreate(&pool, &properties);
        cuda.cuMemAllocFromPoolAsync(&address, bytes, pool, nullptr);
        cuda.cuMemPoolDestroy(pool);
        cuda.cuMemFreeAsync(address, nullptr);
    } else if (kind == "async") {
        cuda.cuMemAllocAsync(&address, bytes, nullptr);
        cuda.cuMemFreeAsync(address, nullptr);
    } else {
        cuda.cuMemAlloc_v2(&address, bytes);
        cuda.cuMemFree_v2(address);
    }
}

/// A capture that is dropped, or one whose graph is also updated and launched.
void cycle_graph(const Request& request, bool launches) {
    const Driver& cuda = request.cuda();
    CUstream stream = request.use().streams.at("side");
    CUgraph graph = nullptr;
    cuda.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int node = 0; node < 2; ++node) {
        cuda.cuMemsetD8Async(request.use().second_buffer, std::uint8_t{0}, std::size_t{1}, stream);
    }
    cuda.cuStreamEndCapture(stream, &graph);
    if (launches) {
        CUgraphExec executable = nullptr;
        CUgraphExecUpdateResultInfo update{};
        cuda.cuGraphInstantiateWithFlags(&executable, graph, 0U);
        cuda.cuGraphLaunch(executable, stream);
        cuda.cuGraphExecUpdate_v2(executable, graph, &update);
        cuda.cuGraphLaunch(executable, stream);
        cuda.cuStreamSynchronize(stream);
        cuda.cuGraphExecDestroy(executable);
    }
    cuda.cuGraphDestroy(graph);
}

void cycle_once(const Request& request, const std::string& kind) {
    const Driver& cuda = request.cuda();
    if (kind == "context" || kind == "primary" || kind == "green") {
        cycle_context(request, kind);
        return;
    }
    request.use();
    if (kind == "module") {
        CUmodule module = nullptr;
        cuda.cuModuleLoadData(&module, recursion_ptx);
        LOOK_UP(cuModuleUnload, 2000)(module);
    } else if (kind == "library") {
        CUlibrary library = nullptr;
        cuda.cuLibraryLoadData(&library, recursion_ptx, nullptr, nullptr, 0U, nullptr, nullptr, 0U);
        LOOK_UP(cuLibraryUnload, 12000)(library);
    } else if (kind == "event") {
        CUevent event = nullptr;
        cuda.cuEventCreate(&event, 0U);
        cuda.cuEventRecord(event, nullptr);
        cuda.cuEventSynchronize(event);
        LOOK_UP(cuEventDestroy, 4000)(event);
    } else if (kind == "stream") {
        CUstream stream = nullptr;
        cuda.cuStreamCreate(&stream, unsigned{CU_STREAM_NON_BLOCKING});
        cuda.cuMemsetD8Async(request.use().second_buffer, std::uint8_t{0}, std::size_t{1}, stream);
        cuda.cuStreamSynchronize(stream);
        cuda.cuStreamDestroy_v2(stream);
    } else if (kind == "capture" || kind == "graph") {
        cycle_graph(request, kind == "graph");
    } else if (kind == "thread") {
        std::thread([&request] {
            cycle_once(request, "event");
            cycle_once(request, "plain");
        }).join();
    } else {
        cycle_memory(request, kind);
    }
}

Json cycle(const Request& request) {
    for (int count = request.get("count", 1); count > 0; --count) {
        cycle_once(request, request.text("kind"));
    }
    return {};
}

/// Needs heap_meter.c as a preload.
Json heap(const Request& request) {
    const auto meter = reinterpret_cast<long (*)(long)>(dlsym(RTLD_DEFAULT, "heap_meter"));
    if (meter == nullptr) {
        throw std::runtime_error("libheap_meter.so is not preloaded");
    }
    return {{"bytes", meter(request.get("allow", -1L))}};
}

/// The child shares this memory and runs no fork handler. It cleans up as an exit handler would.
Json clean_up_in_vfork_child(const Request& request) {
    const Driver& cuda = request.cuda();
    const Objects& objects = request.use();
    const auto unload = LOOK_UP(cuModuleUnload, 2000);
    const pid_t child = vfork();  // NOLINT
    if (child == 0) {
        // Each is refused, so that the parent's objects stay as they are.
        cuda.cuMemFree_v2.unchecked(objects.first_buffer + 1);  // NOLINT
        unload.unchecked(nullptr);
        cuda.cuCtxDestroy_v2.unchecked(nullptr);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return {{"status", status}};
}

}  // namespace

Commands context_commands() {
    return {{"recurse", recurse},
            {"stack_limit", stack_limit},
            {"open_green", open_green},
            {"close_green", close_green},
            {"context_id", context_id},
            {"cycle", cycle},
            {"heap", heap},
            {"clean_up_in_vfork_child", clean_up_in_vfork_child},
            {"count_objects", count_objects},
            {"export_memory", export_memory},
            {"ask_if_capturing", ask_if_capturing}};
}

}  // namespace deft::apps
