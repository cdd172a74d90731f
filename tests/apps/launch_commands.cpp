// Kernel launches in every form, and the kernels' results.
#include <future>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

void launch_with_preset(const Request& request, CUfunction function, std::vector<std::uint64_t>& arguments) {
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form");
    const int grid = request.get("grid", 1);
    const auto size = static_cast<unsigned>(arguments.size() * sizeof(std::uint64_t));
    cuda.cuFuncSetBlockShape(function, 1, 1, 1);
    cuda.cuParamSetv(function, 0, arguments.data(), size);
    cuda.cuParamSetSize(function, size);
    if (form == "launch") {
        cuda.cuLaunch(function);
    } else if (form == "grid") {
        cuda.cuLaunchGrid(function, grid, 1);
    } else if (form == "grid_async") {
        cuda.cuLaunchGridAsync(function, grid, 1, request.stream());
    } else {
        throw std::runtime_error("unknown launch form " + form);
    }
}

void launch_spins(const Request& request) {
    Gpu& gpu = request.gpu();
    const int sync_every = request.get("sync_every", 0);
    const bool silent = request.get("silent", false);
    for (int launched = 1; launched <= request.get("count", 1); ++launched) {
        launch_kernel(
            request, "spin",
            {request.get<std::uint64_t>("us", 0), silent ? 0 : gpu.objects.page, silent ? 0 : ++gpu.tokens});
        if (sync_every > 0 && launched % sync_every == 0) {
            request.cuda().cuStreamSynchronize(request.stream());
        }
    }
}

Json launch(const Request& request) {
    std::vector<std::future<void>> threads;
    for (int count = request.get("threads", 0); count > 0; --count) {
        threads.push_back(std::async(std::launch::async, launch_spins, std::cref(request)));
    }
    if (threads.empty()) {
        launch_spins(request);
    }
    for (auto& thread : threads) {
        thread.get();
    }
    return {};
}

CUdeviceptr flag_address(const Request& request) {
    return request.gpu().objects.page + offsetof(Page, flag);
}

Json block(const Request& request) {
    request.gpu().page.flag = 0;
    launch_kernel(request, "wait_flag", {flag_address(request)});
    return {};
}

Json release(const Request& request) {
    if (request.get("by_kernel", false)) {
        launch_kernel(request, "set_flag", {flag_address(request)});
    } else {
        request.gpu().page.flag = request.get("value", 1U);
    }
    return {};
}

Json progress(const Request& request) {
    const Gpu& gpu = request.gpu();
    return {{"completed", gpu.page.completed.load()},
            {"checksum", gpu.page.checksum.load()},
            {"callbacks", gpu.callbacks.load()},
            {"word", gpu.page.word.load()}};
}

}  // namespace

void launch_kernel(const Request& request, const std::string& kernel, std::vector<std::uint64_t> arguments) {
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form", "kernel");
    const unsigned grid = request.get("new_shapes", false) ? static_cast<unsigned>(request.gpu().tokens)
                                                           : request.get("grid", 1U);
    CUstream stream = request.stream();
    CUfunction function = request.gpu().objects.kernels.at(kernel);
    std::vector<void*> pointers;
    pointers.reserve(arguments.size());
    for (std::uint64_t& argument : arguments) {
        pointers.push_back(&argument);
    }
    if (form == "kernel") {
        cuda.cuLaunchKernel(function, grid, 1U, 1U, 1U, 1U, 1U, 0U, stream, pointers.data(), nullptr);
    } else if (form == "ex") {
        const CUlaunchConfig config{grid, 1, 1, 1, 1, 1, 0, stream, nullptr, 0};
        cuda.cuLaunchKernelEx(&config, function, pointers.data(), nullptr);
    } else if (form == "cooperative") {
        cuda.cuLaunchCooperativeKernel(function, grid, 1U, 1U, 1U, 1U, 1U, 0U, stream, pointers.data());
    } else if (form == "multi_device") {
        CUDA_LAUNCH_PARAMS each{function, grid, 1, 1, 1, 1, 1, 0, stream, pointers.data()};
        cuda.cuLaunchCooperativeKernelMultiDevice(&each, 1U, 0U);
    } else {
        launch_with_preset(request, function, arguments);
    }
}

Commands launch_commands() {
    return {{"launch", launch}, {"block", block}, {"release", release}, {"progress", progress}};
}

}  // namespace deft::apps
