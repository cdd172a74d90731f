// For the library that `deft report` preloads: each hook's handler, with the recorder around it.
#pragma once

#include <functional>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "interpose/recording/calls.hpp"
#include "interpose/routing/copy_handlers.hpp"
#include "interpose/routing/graph_handlers.hpp"
#include "interpose/routing/lean_handlers.hpp"
#include "interpose/routing/lifetime_handlers.hpp"
#include "interpose/routing/memory_handlers.hpp"
#include "interpose/routing/swap_handlers.hpp"
#include "interpose/routing/wait_handlers.hpp"

namespace deft::routing::handlers {

/// For a hook that only the recorder needs.
struct RecordEvent : Forward {};

template <typename Handler>
inline constexpr bool allocates = std::is_same_v<Handler, Allocate>;
template <auto& Accounted, memory::Counting Counting>
inline constexpr bool allocates<Capped<Accounted, Counting>> = true;
template <auto& StandIn, typename Inner, bool InEveryProcess>
inline constexpr bool allocates<Swappable<StandIn, Inner, InEveryProcess>> = allocates<Inner>;

/// The argument of that type, or null.
template <typename Wanted, typename... Args>
Wanted argument_of(Args... args) {
    if constexpr (is_one_of<Wanted, Args...>) {
        return std::get<Wanted>(std::tuple(args...));
    } else {
        return nullptr;
    }
}

/// Many calls that only ask share a handler with those that wait or allocate.
inline bool only_asks(std::string_view name) {
    return name.ends_with("Query") || name.find("Get") != std::string_view::npos ||
           name.ends_with("TotalMem");
}

template <typename Handler>
struct Recorded {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const auto inner = [&] { return Handler::call(real, args...); };
        if (contexts::closed()) {
            return inner();
        }
        const auto call = std::cref(inner);
        if constexpr (is_one_of<Handler, Launch, LaunchGraph>) {
            return recording::launch(call, stream_of(real, args...), describe(real.name, args...),
                                     std::is_same_v<Handler, Launch> ? WorkKind::kernel : WorkKind::graph);
        } else if constexpr (is_one_of<Handler, Copy, BlockingCopy, CopyInPieces>) {
            const auto transfer = [&] { return recording::transfer_of(args...); };
            return recording::copy(call, stream_of(real, args...), describe(real.name, args...),
                                   std::is_same_v<Handler, BlockingCopy>, std::cref(transfer));
        } else if constexpr (is_one_of<Handler, Wait, Query>) {
            return only_asks(real.name) ? inner() : wait(call, real, args...);
        } else if constexpr (std::is_same_v<Handler, RecordEvent>) {
            return recording::record_event(call, argument_of<CUevent>(args...), stream_of(real, args...));
        } else if constexpr (std::is_same_v<Handler, AwaitEvent>) {
            return recording::await_event(call, argument_of<CUevent>(args...), stream_of(real, args...));
        } else if constexpr (allocates<Handler>) {
            return only_asks(real.name) ? inner() : recording::host_call(call, report::Part::allocation);
        } else if constexpr (is_one_of<Handler, LoadModule, UseModule, Instantiate, CreateContext,
                                       RetainPrimary>) {
            return recording::host_call(call, report::Part::start_up);
        } else {
            return inner();
        }
    }

private:
    template <typename... Args>
    static CUresult wait(const DriverCall& call, Real<Args...> real, Args... args) {
        if constexpr (is_one_of<CUstream, Args...>) {
            return recording::wait_for_stream(call, real.name, stream_of(real, args...));
        } else if constexpr (is_one_of<CUevent, Args...>) {
            return recording::wait_for_event(call, real.name);
        } else {
            return recording::wait_for_context(call, real.name, argument_of<CUcontext>(args...));
        }
    }
};

}  // namespace deft::routing::handlers
