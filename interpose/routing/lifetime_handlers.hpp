// The hooks that start CUDA, and that make or end contexts and streams.
#pragma once

#include <tuple>

#include "interpose/memory/calls.hpp"
#include "interpose/parking/parker.hpp"
#include "interpose/placement/admission.hpp"
#include "interpose/placement/start.hpp"
#include "interpose/routing/handlers.hpp"
#include "interpose/routing/trampolines.hpp"
#include "interpose/runtime/contexts.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/work_queues.hpp"
#include "interpose/swapping/swapper.hpp"

namespace deft::routing::handlers {

struct DestroyStream {
    static CUresult call(Real<CUstream> real, CUstream stream) {
        scheduling::stream_ends(stream);
        return real.function(stream);
    }
};

struct Start {
    static CUresult call(Real<unsigned> real, unsigned flags) {
        guarded(scheduling::lengthen_work_queues);
        const CUresult result = placement::start_cuda(real.function, flags);
        if (result == CUDA_SUCCESS) {
            scheduling::work_queues_are_made();
            resolve_exports();
            parking::cuda_started();
            swapping::cuda_started();
        }
        return result;
    }
};

/// CUDA_SUCCESS if the process may have a context on the device.
inline CUresult refusal_of_context(CUdevice device) {
    if (!placement::may_use(device)) {
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    return memory::may_begin_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// `Begin` is the function of the registry that makes the call.
template <auto& Begin, typename Handle, typename... Args>
CUresult begin_context(CUdevice device, Real<Handle*, Args...> real, Handle* handle, Args... args) {
    const auto call = [&] { return real.function(handle, args...); };
    const CUresult refusal = refusal_of_context(device);
    const auto begin = [&] { return Begin(std::cref(call), handle, device); };
    constexpr bool retains = std::is_same_v<Handle, CUgreenCtx> || sizeof...(Args) == 1;
    return refusal != CUDA_SUCCESS ? refusal
                                   : memory::with_room_for_context(device, retains, std::cref(begin));
}

struct CreateContext {
    template <typename... Args>
    static CUresult call(Real<CUcontext*, Args...> real, CUcontext* context, Args... args) {
        const CUdevice device = std::get<sizeof...(Args) - 1>(std::tuple(args...));  // Last in every version.
        return begin_context<contexts::create>(device, real, context, args...);
    }

    static CUresult call(Real<CUgreenCtx*, CUdevResourceDesc, CUdevice, unsigned> real, CUgreenCtx* green,
                         CUdevResourceDesc resources, CUdevice device, unsigned flags) {
        return begin_context<contexts::create_green>(device, real, green, resources, device, flags);
    }
};

struct RetainPrimary {
    static CUresult call(Real<CUcontext*, CUdevice> real, CUcontext* context, CUdevice device) {
        return begin_context<contexts::retain_primary>(device, real, context, device);
    }
};

/// `End` is the function of the registry that makes the call.
template <auto& End>
struct EndContext {
    template <typename Handle>
    static CUresult call(Real<Handle> real, Handle handle) {
        const auto call = [&] { return real.function(handle); };
        return End(std::cref(call), handle);
    }
};

}  // namespace deft::routing::handlers
