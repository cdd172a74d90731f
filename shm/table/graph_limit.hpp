#pragma once

#include <cstdint>
#include <string_view>

namespace deft::shm {

/// Why a graph has gates only around it. The table holds the numbers, so they never change.
enum class GraphLimit : std::uint8_t {
    none,
    device_launch,
    allocates,
    conditional,
    not_copyable,
    update_not_followed,
    refused,
    sync_mode,
};

constexpr std::string_view describe(GraphLimit limit) {
    switch (limit) {
        case GraphLimit::device_launch:
            return "it can be launched from the device";
        case GraphLimit::allocates:
            return "it allocates or frees memory";
        case GraphLimit::conditional:
            return "it has a conditional node";
        case GraphLimit::not_copyable:
            return "the driver cannot copy it";
        case GraphLimit::update_not_followed:
            return "Deft could not follow an update of it";
        case GraphLimit::refused:
            return "the driver refused the gates";
        case GraphLimit::sync_mode:
            return "the process uses sync points";
        default:
            return "of a reason that a newer Deft knows";
    }
}

}  // namespace deft::shm
