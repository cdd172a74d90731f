// A context's stack, sharing its memory, and green contexts.
#include <dlfcn.h>

#include <cstddef>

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
    request.cuda().cuIpcGetMemHandle(&handle, request.use().first_buffer);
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

}  // namespace

Commands context_commands() {
    return {{"recurse", recurse},
            {"stack_limit", stack_limit},
            {"open_green", open_green},
            {"close_green", close_green},
            {"context_id", context_id},
            {"count_objects", count_objects},
            {"export_memory", export_memory},
            {"ask_if_capturing", ask_if_capturing}};
}

}  // namespace deft::apps
