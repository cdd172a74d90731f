// The hooks that serve only the memory cap.
#pragma once

#include <type_traits>

#include "interpose/memory/calls.hpp"
#include "interpose/routing/handlers.hpp"

namespace deft::routing::handlers {

/// `Accounted` is the function of memory/calls.hpp that takes the same arguments.
template <auto& Accounted>
struct Capped {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const auto unambiguous = [&]<typename Arg>(Arg arg) {
            if constexpr (std::is_same_v<Arg, CUstream>) {
                return stream_of(real, args...);
            } else {
                return arg;
            }
        };
        return memory::through_cap(
            Accounted, [&] { return real.function(args...); }, unambiguous(args)...);
    }
};

}  // namespace deft::routing::handlers
