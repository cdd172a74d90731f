// Obstacles to parking that only a call's arguments show.
#pragma once

#include <type_traits>

#include "interpose/driver/cuda.hpp"
#include "interpose/parking/obstacles.hpp"

namespace deft::parking {

/// Finds a pool of managed memory in the calls that make one or ask for one. It compiles to null for others.
template <typename... Args>
Obstacle obstacle_in_arguments(Args... args) {
    [[maybe_unused]] const auto is_managed = []<typename Arg>(Arg arg) {
        if constexpr (std::is_same_v<Arg, const CUmemPoolProps*>) {
            return arg != nullptr && arg->allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
        } else if constexpr (std::is_same_v<Arg, CUmemAllocationType>) {
            return arg == CU_MEM_ALLOCATION_TYPE_MANAGED;
        } else {
            return false;
        }
    };
    return (is_managed(args) || ...) ? "it uses a pool of managed memory" : nullptr;
}

}  // namespace deft::parking
