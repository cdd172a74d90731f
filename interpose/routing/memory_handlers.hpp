// The hooks that serve only the memory cap, and the count of allocations.
#pragma once

#include <type_traits>

#include "interpose/memory/calls.hpp"
#include "interpose/routing/handlers.hpp"

namespace deft::routing::handlers {

/// `Accounted` is the function of memory/calls.hpp that takes the same arguments.
template <auto& Accounted, memory::Counting Counting = memory::Counting::ignored>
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
            Counting, Accounted, [&] { return real.function(args...); }, unambiguous(args)...);
    }
};

template <auto& Accounted>
using Counted = Capped<Accounted, memory::Counting::counted>;
template <auto& Accounted>
using Uncountable = Capped<Accounted, memory::Counting::uncountable>;

}  // namespace deft::routing::handlers
