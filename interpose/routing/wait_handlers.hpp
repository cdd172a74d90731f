// The hooks by which the host waits for the GPU, and by which a stream waits for something else.
#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "interpose/memory/cap.hpp"
#include "interpose/routing/handlers.hpp"
#include "interpose/scheduling/shared_events.hpp"

namespace deft::routing::handlers {

template <scheduling::Asking How>
struct AskAboutWork {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const auto ask = [&] { return real.function(args...); };
        constexpr bool of_a_stream = (std::is_same_v<Args, CUstream> || ...);
        const CUresult result =
            scheduling::ask_about_work(How, of_a_stream ? stream_of(real, args...) : nullptr, std::cref(ask));
        if constexpr (How == scheduling::Asking::wait) {
            memory::remeasure();
        }
        return result;
    }
};

using Wait = AskAboutWork<scheduling::Asking::wait>;
using Query = AskAboutWork<scheduling::Asking::query>;

struct WaitOutside {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const auto wait = [&] { return real.function(args...); };
        return scheduling::wait_outside(stream_of(real, args...), std::cref(wait));
    }
};

struct WaitInBatch {
    static CUresult call(Real<CUstream, unsigned, CUstreamBatchMemOpParams*, unsigned> real, CUstream stream,
                         unsigned count, CUstreamBatchMemOpParams* steps, unsigned flags) {
        constexpr unsigned most_steps = 256;  // The driver refuses more without reading them.
        const auto is_wait = [](const CUstreamBatchMemOpParams& step) {
            return step.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
                   step.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
        };
        return steps != nullptr && count < most_steps && std::ranges::any_of(std::span(steps, count), is_wait)
                   ? WaitOutside::call(real, stream, count, steps, flags)
                   : real.function(stream, count, steps, flags);
    }
};

/// A wait for one of the process's own events is a wait for its own work.
struct AwaitEvent {
    static CUresult call(Real<CUstream, CUevent, unsigned> real, CUstream stream, CUevent event,
                         unsigned flags) {
        return scheduling::is_shared_event(event) ? WaitOutside::call(real, stream, event, flags)
                                                  : real.function(stream, event, flags);
    }
};

struct OpenSharedEvent {
    static CUresult call(Real<CUevent*, CUipcEventHandle> real, CUevent* event, CUipcEventHandle handle) {
        const CUresult result = real.function(event, handle);
        if (result == CUDA_SUCCESS) {
            scheduling::shared_event_opened(*event);
        }
        return result;
    }
};

struct DestroyEvent {
    static CUresult call(Real<CUevent> real, CUevent event) {
        scheduling::event_ends(event);
        return real.function(event);
    }
};

}  // namespace deft::routing::handlers
