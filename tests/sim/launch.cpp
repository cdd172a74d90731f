// Modules and every form of kernel launch. The kernels are those in tests/apps, and Deft's own.
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "tests/sim/capacity.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/graph.hpp"
#include "tests/sim/memory.hpp"
#include "tests/sim/stream.hpp"

/// An invented successor of cuLaunchKernel with other arguments, offered when SIMCUDA_VERSION is 99000.
extern "C" CUresult cuLaunchKernel_v99(CUstream stream, CUfunction function, void** parameters);

namespace deft::sim {
namespace {

using Arguments = std::array<std::uint64_t, 3>;

struct Kernel {
    std::string_view name;
    std::size_t argument_count;
    Work (*work)(const Arguments&);
};

struct Module : Owned {
    std::string source;
};

struct Function : Owned {
    const Kernel* kernel = nullptr;
    bool from_library = false;  ///< The handle is a CUkernel, which launches accept as a CUfunction.
    std::size_t frame = 0;      ///< The stack that its module declares.
    Arguments preset{};         ///< From cuParamSetv, for the oldest launch calls.
};

Work spin(const Arguments& arguments) {
    return {.duration = std::chrono::microseconds(arguments[0]),
            .effect = [progress = arguments[1], token = arguments[2]] {
                if (progress != 0) {
                    const auto checksum = device_word<std::uint64_t>(progress + sizeof(std::uint64_t));
                    checksum = checksum * 31 + token;
                    ++device_word<std::uint64_t>(progress);
                }
            }};
}

Work wait_flag(const Arguments& arguments) {
    return {.until = [flag = arguments[0]] { return device_word<std::uint32_t>(flag) != 0; }};
}

Work meet(const Arguments& arguments) {
    return {.until = [arguments, arrived = false]() mutable {
        const auto arrivals = device_word<std::uint32_t>(arguments[0]);
        arrivals += std::exchange(arrived, true) ? 0 : 1;
        return arrivals >= arguments[1];
    }};
}

Work set_flag(const Arguments& arguments) {
    return {.effect = [flag = arguments[0]] { device_word<std::uint32_t>(flag) = 1; }};
}

Work recurse(const Arguments& arguments) {
    return {.effect = [word = arguments[0], depth = arguments[1], context = &context_of()] {
        if (context->stack_limit < depth * 16) {
            die("a kernel overran its stack");
        }
        device_word<std::uint32_t>(word) = static_cast<std::uint32_t>(depth * (depth + 1) / 2);
    }};
}

Work wait_cycles(const Arguments& arguments) {
    return {.duration = std::chrono::nanoseconds(arguments[0] / 2)};
}

/// For the simulated cuBLAS: takes that many microseconds, and then calls a function with its argument.
Work call_function(const Arguments& arguments) {
    return {.duration = std::chrono::microseconds(arguments[0]), .effect = [arguments] {
                reinterpret_cast<void (*)(const void*)>(arguments[1])(to_pointer(arguments[2]));
            }};
}

Work do_nothing(const Arguments& /*arguments*/) {
    return {};
}

constexpr std::array kernels{Kernel{"spin", 3, spin},
                             Kernel{"wait_flag", 1, wait_flag},
                             Kernel{"set_flag", 1, set_flag},
                             Kernel{"meet", 2, meet},
                             Kernel{"ncclMeet", 2, meet},
                             Kernel{"recurse", 2, recurse},
                             Kernel{"gemm", 3, call_function},
                             Kernel{"gemm_small", 3, call_function},
                             Kernel{"gemm_splitK", 3, call_function},
                             Kernel{"deft_grow_stack", 1, do_nothing},
                             Kernel{"deft_lead_in", 1, wait_cycles},
                             Kernel{"deft_smallest", 0, do_nothing}};

Module* load(const void* image) {
    require(std::getenv("SIMCUDA_NO_JIT") == nullptr ||
                std::strstr(static_cast<const char*>(image), " frame[") == nullptr,
            CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
    auto* const module = new Module;
    module->source = static_cast<const char*>(image);
    return module;
}

Function* find_function(const Module& module, const std::string& name, bool from_library) {
    for (const Kernel& kernel : kernels) {
        if (kernel.name == name && module.source.find(".entry " + name + "(") != std::string::npos) {
            auto* const function = new Function;
            function->kernel = &kernel;
            function->from_library = from_library;
            if (const std::size_t frame = module.source.find(" frame["); frame != std::string::npos) {
                function->frame = std::stoul(module.source.substr(frame + 7));
            }
            return function;
        }
    }
    fail(CUDA_ERROR_NOT_FOUND);
}

void get_name(const char** name, const Function& function, bool from_library) {
    require(function.from_library == from_library, CUDA_ERROR_INVALID_HANDLE);
    *name = function.kernel->name.data();  // A view of a literal, so it is terminated.
}

void start(const Function& function, const Arguments& arguments, CUstream handle, bool has_threads) {
    Stream& stream = stream_of(handle);
    require(function.context == stream.context || function.context == stream.context->primary,
            CUDA_ERROR_INVALID_HANDLE);
    require(has_threads);
    if (const char* const mib = std::getenv("SIMCUDA_FIRST_LAUNCH_MIB")) {
        [[maybe_unused]] static const auto* const kept =
            new Backing(stream.context->device, std::stoul(mib) << 20U);
    }
    stream.context->stack_limit = std::max(stream.context->stack_limit, function.frame);
    if (stream.context->device == settings().slow_device) {
        take_host_time(settings().launch_time);
    }
    if (settings().instant && function.kernel->name != "wait_flag") {
        return;
    }
    stream.context->spins += function.kernel->name == "spin" ? 1 : 0;
    Work work = function.kernel->work(arguments);
    work.type = CU_GRAPH_NODE_TYPE_KERNEL;
    submit(stream, std::move(work));
}

Arguments read_arguments(const Function& function, void** parameters) {
    require(parameters != nullptr);
    Arguments arguments{};
    for (std::size_t index = 0; index < function.kernel->argument_count; ++index) {
        std::memcpy(&arguments.at(index), parameters[index], sizeof(std::uint64_t));
    }
    return arguments;
}

void launch(CUfunction handle, void** parameters, CUstream stream,
            std::initializer_list<unsigned> dimensions) {
    const auto& function = object_of<Function>(handle);
    start(function, read_arguments(function, parameters), stream, std::min(dimensions) > 0);
}

Node kernel_node(const CUDA_KERNEL_NODE_PARAMS_v2& parameters) {
    const auto& function = object_of<Function>(parameters.func);
    Work work = function.kernel->work(read_arguments(function, parameters.kernelParams));
    work.type = CU_GRAPH_NODE_TYPE_KERNEL;
    return node_for(work);
}

void launch_preset(CUfunction handle, int width, int height, CUstream stream) {
    const auto& function = object_of<Function>(handle);
    start(function, function.preset, stream, width > 0 && height > 0);
}

void launch_on_each(std::span<const CUDA_LAUNCH_PARAMS> launches) {
    for (const CUDA_LAUNCH_PARAMS& each : launches) {
        require(each.hStream != nullptr && each.hStream != CU_STREAM_LEGACY &&
                    each.hStream != CU_STREAM_PER_THREAD,
                CUDA_ERROR_INVALID_HANDLE);
    }
    for (const CUDA_LAUNCH_PARAMS& each : launches) {
        launch(each.function, each.kernelParams, each.hStream, {each.gridDimX, each.blockDimX});
    }
}

}  // namespace

SIM_ENTRY(cuModuleLoadData, 2000, cuModuleLoadData, (CUmodule * handle, const void* image),
          { hand_out(handle, load(image)); })

SIM_ENTRY(cuModuleUnload, 2000, cuModuleUnload, (CUmodule handle),
          { object_of<Module>(handle).destroyed = true; })

SIM_ENTRY(cuModuleGetFunction, 2000, cuModuleGetFunction,
          (CUfunction * handle, CUmodule module, const char* name),
          { hand_out(handle, find_function(object_of<Module>(module), name, false)); })

SIM_ENTRY(cuLibraryLoadData, 12000, cuLibraryLoadData,
          (CUlibrary * handle, const void* image, CUjit_option*, void**, unsigned, CUlibraryOption*, void**,
           unsigned),
          { hand_out(handle, load(image)); })

SIM_ENTRY(cuLibraryUnload, 12000, cuLibraryUnload, (CUlibrary handle),
          { object_of<Module>(handle).destroyed = true; })

SIM_ENTRY(cuLibraryGetKernel, 12000, cuLibraryGetKernel,
          (CUkernel * handle, CUlibrary library, const char* name),
          { hand_out(handle, find_function(object_of<Module>(library), name, true)); })

SIM_ENTRY(cuFuncGetName, 12030, cuFuncGetName, (const char** name, CUfunction handle),
          { get_name(name, object_of<Function>(handle), false); })

SIM_ENTRY(cuKernelGetName, 12030, cuKernelGetName, (const char** name, CUkernel handle),
          { get_name(name, object_of<Function>(handle), true); })

SIM_TWINS(cuLaunchKernel, 4000, cuLaunchKernel, _ptsz,
          (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
           unsigned, CUstream stream, void** parameters, void**),
          {
              launch(function, parameters, stream, {gx, gy, gz, bx, by, bz});
          })

SIM_ENTRY(cuLaunchKernel, 99000, cuLaunchKernel_v99,
          (CUstream stream, CUfunction function, void** parameters),
          { launch(function, parameters, stream, {1}); })

SIM_TWINS(cuLaunchKernelEx, 11060, cuLaunchKernelEx, _ptsz,
          (const CUlaunchConfig* config, CUfunction function, void** parameters, void**), {
              require(config != nullptr);
              launch(function, parameters, config->hStream, {config->gridDimX, config->blockDimX});
          })

SIM_TWINS(cuLaunchCooperativeKernel, 9000, cuLaunchCooperativeKernel, _ptsz,
          (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
           unsigned, CUstream stream, void** parameters),
          {
              launch(function, parameters, stream, {gx, gy, gz, bx, by, bz});
          })

SIM_ENTRY(cuLaunchCooperativeKernelMultiDevice, 9000, cuLaunchCooperativeKernelMultiDevice,
          (CUDA_LAUNCH_PARAMS * launches, unsigned count, unsigned), {
              require(launches != nullptr && count > 0);
              launch_on_each({launches, count});
          })

SIM_ENTRY(cuFuncSetBlockShape, 2000, cuFuncSetBlockShape, (CUfunction handle, int x, int y, int z), {
    object_of<Function>(handle);
    require(x > 0 && y > 0 && z > 0);
})

SIM_ENTRY(cuParamSetSize, 2000, cuParamSetSize, (CUfunction handle, unsigned size),
          { require(size == object_of<Function>(handle).kernel->argument_count * sizeof(std::uint64_t)); })

SIM_ENTRY(cuParamSetv, 2000, cuParamSetv, (CUfunction handle, int offset, void* bytes, unsigned size), {
    require(offset == 0 && size <= sizeof(Arguments));
    std::memcpy(object_of<Function>(handle).preset.data(), bytes, size);
})

SIM_ENTRY(cuLaunch, 2000, cuLaunch, (CUfunction function), { launch_preset(function, 1, 1, nullptr); })

SIM_ENTRY(cuLaunchGrid, 2000, cuLaunchGrid, (CUfunction function, int width, int height),
          { launch_preset(function, width, height, nullptr); })

SIM_ENTRY(cuLaunchGridAsync, 2000, cuLaunchGridAsync,
          (CUfunction function, int width, int height, CUstream stream),
          { launch_preset(function, width, height, stream); })

SIM_ENTRY(cuGraphAddKernelNode, 12000, cuGraphAddKernelNode_v2,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode* parents, std::size_t count,
           const CUDA_KERNEL_NODE_PARAMS_v2* parameters),
          {
              *node = add_node(graph, {parents, count}, kernel_node(*parameters));
          })

SIM_ENTRY(cuGraphKernelNodeSetParams, 12000, cuGraphKernelNodeSetParams_v2,
          (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2* parameters),
          { take_parameters(node_of(node), kernel_node(*parameters)); })

SIM_ENTRY(cuGraphExecKernelNodeSetParams, 12000, cuGraphExecKernelNodeSetParams_v2,
          (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2* parameters),
          { take_parameters(node_in(executable, node), kernel_node(*parameters)); })

}  // namespace deft::sim
