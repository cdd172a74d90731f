// The machine at one moment, from NVML, the priority tables and the ledger.
#pragma once

#include <string>
#include <vector>

#include "policy/occupancy.hpp"
#include "shm/table/inspect.hpp"
#include "support/nvml.hpp"

namespace deft::placement {

struct Snapshot {
    std::vector<Device> devices;
    std::string failures;                               ///< Names the GPUs that have failed, or is empty.
    std::vector<std::vector<shm::MemberInfo>> members;  ///< For each device.
    policy::Claims claims;
    std::vector<policy::Occupancy> occupancies;  ///< For each device.

    /// Has no claims yet.
    Snapshot(const Nvml& nvml, const std::string& dir);

    /// The quick part, which is repeated after losing a race.
    void apply(policy::Claims latest);
};

}  // namespace deft::placement
