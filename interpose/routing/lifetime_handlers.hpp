// The hooks that start CUDA, and that make or end contexts and streams.
#pragma once

#include <string_view>
#include <tuple>

#include "interpose/lean/stacks.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/parking/parker.hpp"
#include "interpose/placement/admission.hpp"
#include "interpose/placement/start.hpp"
#include "interpose/routing/handlers.hpp"
#include "interpose/routing/passages.hpp"

namespace deft::routing::handlers {

struct DestroyStream {
    static CUresult call(Real<CUstream> real, CUstream stream) {
        scheduling::stream_ends(stream);
        return real.function(stream);
    }
};

struct Start {
    static CUresult call(Real<unsigned> real, unsigned flags) {
        const CUresult result = placement::start_cuda(real.function, flags);
        if (result == CUDA_SUCCESS) {
            resolve_exports();
            parking::cuda_started();
        }
        return result;
    }
};

/// The application's call by way of the memory cap, whose function `accounted` takes `extras`.
template <typename Accounted, typename Call, typename... Extras>
auto capped(Accounted accounted, Call call, Extras... extras) {
    return [=] { return memory::through_cap(memory::Counting::counted, accounted, call, extras...); };
}

struct CreateContext {
    template <typename... Args>
    static CUresult call(Real<CUcontext*, Args...> real, CUcontext* context, Args... args) {
        const CUdevice device = std::get<sizeof...(Args) - 1>(std::tuple(args...));  // Last in every version.
        if (!placement::may_use(device)) {
            return CUDA_ERROR_DEVICE_UNAVAILABLE;
        }
        const auto create = capped(
            memory::create_context, [&] { return real.function(context, args...); }, context);
        const CUresult result = lean::create_context(std::cref(create), context);
        if (result == CUDA_SUCCESS && context != nullptr) {
            scheduling::context_begins(*context, true);
            parking::context_begins(device);
        }
        return result;
    }
};

struct RetainPrimary {
    static CUresult call(Real<CUcontext*, CUdevice> real, CUcontext* context, CUdevice device) {
        if (!placement::may_use(device)) {
            return CUDA_ERROR_DEVICE_UNAVAILABLE;
        }
        const auto retain = capped(
            memory::retain_primary, [&] { return real.function(context, device); }, device);
        const CUresult result = lean::retain_primary(
            [&] { return scheduling::retain_primary_context(device, std::cref(retain)); }, context, device);
        if (result == CUDA_SUCCESS && context != nullptr) {
            scheduling::context_begins(*context, false);
            parking::context_begins(device);
        }
        return result;
    }
};

/// Also for calls that only may destroy a context: forgetting a live one is harmless, since its next
/// submission adopts it again.
struct DestroyContext {
    static CUresult call(Real<CUcontext> real, CUcontext context) {
        const bool detaches = std::string_view(real.name) == "cuCtxDetach";
        const auto destroy = capped(
            detaches ? memory::detach_context : memory::destroy_context,
            [&] { return real.function(context); }, context);
        return lean::destroy_context([&] { return scheduling::destroy_context(context, std::cref(destroy)); },
                                     context, detaches);
    }

    static CUresult call(Real<CUgreenCtx> real, CUgreenCtx green) {
        const auto destroy = capped(memory::destroy_green_context, [&] { return real.function(green); });
        return lean::end_primary(
            [&] { return scheduling::destroy_green_context(green, std::cref(destroy)); });
    }
};

struct ResetPrimary {
    static CUresult call(Real<CUdevice> real, CUdevice device) {
        const auto reset = capped(
            memory::reset_primary, [&] { return real.function(device); }, device);
        return lean::end_primary([&] { return scheduling::reset_primary_context(device, std::cref(reset)); });
    }
};

struct ReleasePrimary {
    static CUresult call(Real<CUdevice> real, CUdevice device) {
        const auto release = capped(
            memory::release_primary, [&] { return real.function(device); }, device);
        return lean::end_primary(
            [&] { return scheduling::release_primary_context(device, std::cref(release)); });
    }
};

}  // namespace deft::routing::handlers
