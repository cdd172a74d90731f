// The lifetimes of contexts, streams and processes, and look-ups in the driver.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

Json open_device(const Request& request) {
    request.open();
    CUuuid uuid{};
    int devices = 0;
    int version = 0;
    request.cuda().cuDeviceGetUuid_v2(&uuid, request.device());
    request.cuda().cuDeviceGetCount(&devices);
    request.cuda().cuDriverGetVersion(&version);
    return {{"uuid", std::vector<std::uint8_t>(std::begin(uuid.bytes), std::end(uuid.bytes))},
            {"devices", devices},
            {"version", version}};
}

Json start_cuda(const Request& request) {
    request.cuda().cuInit(0U);
    int devices = 0;
    request.cuda().cuDeviceGetCount(&devices);
    Json uuids = Json::array();
    for (int device = 0; device < devices; ++device) {
        CUuuid uuid{};
        request.cuda().cuDeviceGetUuid_v2(&uuid, device);
        uuids.push_back(std::vector<std::uint8_t>(std::begin(uuid.bytes), std::end(uuid.bytes)));
    }
    return {{"uuids", uuids}};
}

Json close_device(const Request& request) {
    const Driver& cuda = request.cuda();
    const std::map<std::string, const decltype(cuda.cuDevicePrimaryCtxReset)*> primary_calls{
        {"release", &cuda.cuDevicePrimaryCtxRelease_v2},
        {"release_v1", &cuda.cuDevicePrimaryCtxRelease},
        {"reset", &cuda.cuDevicePrimaryCtxReset_v2},
        {"reset_v1", &cuda.cuDevicePrimaryCtxReset}};
    const std::string how = request.text("how", "release");
    if (how == "destroy") {
        cuda.cuCtxDestroy_v2(request.use().context);
    } else {
        (*primary_calls.at(how))(request.device());
    }
    return {};
}

Json retain(const Request& request) {
    CUcontext context = nullptr;
    request.cuda().cuDevicePrimaryCtxRetain(&context, request.device());
    return {};
}

Json race_primary(const Request& request) {
    const Driver& cuda = request.cuda();
    std::atomic<bool> done{false};
    auto other = std::async(std::launch::async, [&] {
        while (!done) {
            retain(request);
            cuda.cuDevicePrimaryCtxRelease_v2(request.device());
        }
    });
    for (int round = request.get("count", 1); round > 0; --round) {
        CUcontext context = nullptr;
        CUdeviceptr buffer = 0;
        cuda.cuDevicePrimaryCtxRetain(&context, request.device());
        cuda.cuCtxSetCurrent(context);
        cuda.cuMemAlloc_v2(&buffer, std::size_t{1});
        cuda.cuMemsetD8Async(buffer, std::uint8_t{0}, std::size_t{1}, CU_STREAM_PER_THREAD);
        cuda.cuStreamSynchronize(CU_STREAM_PER_THREAD);
        cuda.cuCtxSetCurrent(nullptr);
        cuda.cuDevicePrimaryCtxRelease_v2(request.device());
    }
    done = true;
    other.get();
    return {};
}

Json is_current(const Request& request) {
    CUcontext context = nullptr;
    request.cuda().cuCtxGetCurrent(&context);
    return {{"current", context == request.gpu().objects.context}};
}

Json destroy_stream(const Request& request) {
    request.cuda().cuStreamDestroy_v2(request.stream());
    if (!request.get("keep_handle", false)) {
        const std::scoped_lock lock(request.gpu().mutex);
        request.gpu().objects.streams.erase(request.text("stream"));
    }
    return {};
}

[[noreturn]] void run_child(const Request& request, const std::string& action) {
    int status = 0;
    if (action == "linger") {
        close(STDOUT_FILENO);  // Or the death of its parent would go unseen.
        pause();
    } else if (action == "exec") {
        execlp("true", "true", nullptr);
        status = EXIT_FAILURE;
    } else if (action == "launch") {
        void** const none = nullptr;
        status = request.cuda().cuLaunchKernel.unchecked(request.gpu().objects.kernels.at("spin"), 1, 1, 1, 1,
                                                         1, 1, 0, nullptr, none, none);
    }
    std::exit(status);  // Not _exit: exit handlers are part of what a child does.
}

Json fork_child(const Request& request) {
    const std::string action = request.text("child", "exit");
    const pid_t child = fork();
    if (child == 0) {
        run_child(request, action);
    }
    int status = 0;
    if (child < 0 || (action != "linger" && waitpid(child, &status, 0) != child)) {
        throw std::runtime_error("fork failed");
    }
    return {{"pid", child}, {"exit_code", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)}};
}

/// Answers first, since the new program knows of no command.
Json start_again(const Request& /*request*/) {
    std::puts("{}");
    std::fflush(stdout);
    execl(program_invocation_name, program_invocation_name, nullptr);
    std::abort();
}

Json look_up(const Request& request) {
    const Lookup found = request.cuda().look_up(request.text("name").c_str(), request.get("version", 0),
                                                request.get("flags", 0U));
    Dl_info place{};
    dladdr(found.function, &place);
    return {{"result", found.result},
            {"status", found.status},
            {"address", reinterpret_cast<std::uintptr_t>(found.function)},
            {"symbol", place.dli_sname != nullptr ? place.dli_sname : ""},
            {"library", std::filesystem::path(place.dli_fname != nullptr ? place.dli_fname : "").filename()}};
}

}  // namespace

Commands process_commands() {
    return {{"init", start_cuda},
            {"open", open_device},
            {"close", close_device},
            {"retain", retain},
            {"race_primary", race_primary},
            {"is_current", is_current},
            {"destroy_stream", destroy_stream},
            {"fork", fork_child},
            {"exec", start_again},
            {"look_up", look_up},
            {"pid", [](const Request&) {
                 return Json{{"pid", getpid()}};
             }}};
}

}  // namespace deft::apps
