// Placement inside an application: the pick at cuInit, and what the process then holds.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpose/driver/cuda.hpp"
#include "policy/claim.hpp"
#include "support/device.hpp"

namespace deft::placement {

/// Calls `real`, the driver's cuInit, so that it sees only the devices picked, if the options ask for a pick.
CUresult start_cuda(PFN_cuInit_v2000 real, unsigned flags);

/// Never changes or goes away once CUDA has started.
struct Started {
    std::vector<DeviceKey> picked;             ///< By this process itself, in CUDA's order.
    std::optional<policy::Claim> reservation;  ///< Its own, or inherited.
};

/// Null until CUDA has started.
const Started* started();

/// Null if it has none, or has not started CUDA.
const policy::Claim* own_reservation();

/// How many devices the process will pick when it starts CUDA.
std::uint32_t devices_to_pick();

}  // namespace deft::placement
