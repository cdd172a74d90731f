// Primary, created and green contexts, and each thread's stack of them.
#include "tests/sim/capacity.hpp"
#include "tests/sim/capture.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/memory.hpp"

namespace deft::sim {
namespace {

void drain(const Context& context) {
    wait_for(engine_of(context).tails(context, [](const Stream&) { return true; }));
}

void synchronize(const Context& context) {
    check_context_sync(context);
    drain(context);
}

void bring_to_life(Context& context) {
    static unsigned long long last_id = 0;
    take_context_memory(context.device);
    context.alive = true;
    context.id = ++last_id;
}

void destroy(Context& context) {
    context.ending = true;
    drain(context);
    context.ending = false;
    driver().progress.notify_all();
    abandon_captures(context);
    free_memory_of(context);
    context.default_streams.clear();
    context.alive = false;
    context.stack_limit = default_stack_limit;
    ++context.generation;
}

void create(CUcontext* handle, unsigned flags, CUdevice device) {
    device_at(device);
    auto* const context = new Context{.device = device, .flags = flags};
    bring_to_life(*context);
    this_thread().contexts.push_back(context);
    hand_out(handle, context);
}

void destroy_created(CUcontext handle) {
    require(handle != nullptr);
    Context& context = context_of(handle);
    require(&context != &device_at(context.device).primary, CUDA_ERROR_INVALID_CONTEXT);
    destroy(context);
    auto& stack = this_thread().contexts;
    if (!stack.empty() && stack.back() == &context) {
        stack.pop_back();
    }
}

Context& retain_primary(CUdevice device) {
    Context& context = device_at(device).primary;
    driver().progress.wait(driver().mutex, [&context] { return !context.ending; });
    if (!context.alive) {
        bring_to_life(context);
    }
    ++context.references;
    return context;
}

void release_primary(CUdevice device) {
    Context& context = device_at(device).primary;
    require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--context.references == 0) {
        destroy(context);
    }
}

/// Its streams and events stay until they are destroyed, and its memory is the primary context's.
void destroy_green(Context& green) {
    drain(green);
    abandon_captures(green);
    for (auto& [address, allocation] : driver().memory) {
        allocation.context = allocation.context == &green ? green.primary : allocation.context;
    }
    green.alive = false;
    release_primary(green.device);
}

Context& green_of(CUgreenCtx handle) {
    require(handle != nullptr);
    return context_of(reinterpret_cast<CUcontext>(handle));
}

}  // namespace

SIM_ENTRY(cuGreenCtxCreate, 12040, cuGreenCtxCreate,
          (CUgreenCtx * handle, CUdevResourceDesc, CUdevice device, unsigned), {
              Context& primary = retain_primary(device);
              hand_out(handle,
                       new Context{.device = device, .alive = true, .id = primary.id, .primary = &primary});
          })

SIM_ENTRY(cuGreenCtxDestroy, 12040, cuGreenCtxDestroy, (CUgreenCtx handle),
          { destroy_green(green_of(handle)); })

SIM_ENTRY(cuCtxFromGreenCtx, 12040, cuCtxFromGreenCtx, (CUcontext * handle, CUgreenCtx green),
          { hand_out(handle, &green_of(green)); })

SIM_ENTRY(cuCtxGetId, 12000, cuCtxGetId, (CUcontext handle, unsigned long long* id),
          { *id = context_of(handle).id; })

SIM_ENTRY(cuDevicePrimaryCtxRetain, 7000, cuDevicePrimaryCtxRetain, (CUcontext * handle, CUdevice device),
          { hand_out(handle, &retain_primary(device)); })

SIM_ENTRY(cuDevicePrimaryCtxRelease, 7000, cuDevicePrimaryCtxRelease, (CUdevice device),
          { release_primary(device); })

SIM_ENTRY(cuDevicePrimaryCtxRelease, 11000, cuDevicePrimaryCtxRelease_v2, (CUdevice device),
          { release_primary(device); })

SIM_ENTRY(cuDevicePrimaryCtxReset, 7000, cuDevicePrimaryCtxReset, (CUdevice device),
          { destroy(device_at(device).primary); })

SIM_ENTRY(cuDevicePrimaryCtxReset, 11000, cuDevicePrimaryCtxReset_v2, (CUdevice device),
          { destroy(device_at(device).primary); })

SIM_ENTRY(cuDevicePrimaryCtxSetFlags, 11000, cuDevicePrimaryCtxSetFlags_v2, (CUdevice device, unsigned flags),
          { device_at(device).primary.flags = flags; })

SIM_ENTRY(cuDevicePrimaryCtxGetState, 7000, cuDevicePrimaryCtxGetState,
          (CUdevice device, unsigned* flags, int* active), {
              *flags = device_at(device).primary.flags;
              *active = device_at(device).primary.alive ? 1 : 0;
          })

SIM_ENTRY(cuCtxCreate, 3020, cuCtxCreate_v2, (CUcontext * handle, unsigned flags, CUdevice device),
          { create(handle, flags, device); })

SIM_ENTRY(cuCtxCreate, 11040, cuCtxCreate_v3,
          (CUcontext * handle, CUexecAffinityParam*, int, unsigned flags, CUdevice device),
          { create(handle, flags, device); })

SIM_ENTRY(cuCtxCreate, 12050, cuCtxCreate_v4,
          (CUcontext * handle, CUctxCreateParams*, unsigned flags, CUdevice device),
          { create(handle, flags, device); })

SIM_ENTRY(cuCtxDestroy, 2000, cuCtxDestroy, (CUcontext handle), { destroy_created(handle); })

SIM_ENTRY(cuCtxDestroy, 4000, cuCtxDestroy_v2, (CUcontext handle), { destroy_created(handle); })

SIM_ENTRY(cuCtxGetCurrent, 4000, cuCtxGetCurrent, (CUcontext * handle), {
    const auto& stack = this_thread().contexts;
    hand_out(handle, stack.empty() ? nullptr : stack.back());
})

SIM_ENTRY(cuCtxSetCurrent, 4000, cuCtxSetCurrent, (CUcontext handle), {
    auto& stack = this_thread().contexts;
    if (!stack.empty()) {
        stack.pop_back();
    }
    if (handle != nullptr) {
        stack.push_back(&context_of(handle));
    }
})

SIM_ENTRY(cuCtxPushCurrent, 4000, cuCtxPushCurrent_v2, (CUcontext handle), {
    require(handle != nullptr);
    this_thread().contexts.push_back(&context_of(handle));
})

SIM_ENTRY(cuCtxPopCurrent, 4000, cuCtxPopCurrent_v2, (CUcontext * handle), {
    auto& stack = this_thread().contexts;
    require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (handle != nullptr) {
        hand_out(handle, stack.back());
    }
    stack.pop_back();
})

SIM_ENTRY(cuCtxGetDevice, 2000, cuCtxGetDevice, (CUdevice * device), { *device = context_of().device; })

SIM_ENTRY(cuCtxGetDevice, 13000, cuCtxGetDevice_v2, (CUdevice * device, CUcontext handle),
          { *device = context_of(handle).device; })

SIM_ENTRY(cuCtxGetLimit, 3010, cuCtxGetLimit, (std::size_t * value, CUlimit limit), {
    require(limit == CU_LIMIT_STACK_SIZE || limit == CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
    *value = limit == CU_LIMIT_MAX ? driver().live_objects.size() : context_of().stack_limit;
})

SIM_ENTRY(cuCtxSetLimit, 3010, cuCtxSetLimit, (CUlimit limit, std::size_t value), {
    require(limit == CU_LIMIT_STACK_SIZE, CUDA_ERROR_UNSUPPORTED_LIMIT);
    synchronize(context_of());
    context_of().stack_limit = value;
})

SIM_ENTRY(cuCtxSynchronize, 2000, cuCtxSynchronize, (), { synchronize(context_of()); })

SIM_ENTRY(cuCtxSynchronize, 13000, cuCtxSynchronize_v2, (CUcontext handle),
          { synchronize(context_of(handle)); })

}  // namespace deft::sim
