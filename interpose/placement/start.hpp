// Placement inside an application: the pick at cuInit, and what the process then holds.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpose/driver/cuda.hpp"
#include "support/device.hpp"

namespace deft::placement {

/// Calls `real`, the driver's cuInit, so that it sees only the devices picked, if the options ask for a pick.
CUresult start_cuda(PFN_cuInit_v2000 real, unsigned flags);

/// Never changes or goes away once CUDA has started.
struct Started {
    std::vector<DeviceKey> picked;       ///< By this process itself, in CUDA's order.
    std::optional<std::uint32_t> entry;  ///< Its reservation, its own or inherited.
};

/// Null until CUDA has started.
const Started* started();

/// How many devices the process will pick when it starts CUDA.
std::uint32_t devices_to_pick();

}  // namespace deft::placement
