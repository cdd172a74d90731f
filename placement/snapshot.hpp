// The machine at one moment, from NVML, the priority tables and the ledger.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/memory_use.hpp"
#include "policy/occupancy.hpp"
#include "shm/table/inspect.hpp"
#include "support/nvml.hpp"

namespace deft::placement {

/// Of the device's table. None if that cannot be read.
std::vector<shm::MemberInfo> members_of(const std::string& uuid, const std::string& dir);

/// Fills in Claim::lends_above, and gives the entries of the memory ledger that it went by.
std::vector<policy::MemoryUse> find_lenders(std::vector<policy::Claim>& holders, const std::string& dir,
                                            std::span<const shm::MemberInfo> members);

struct Snapshot {
    std::string dir;
    std::vector<Device> devices;
    std::string failures;                               ///< Names the GPUs that have failed, or is empty.
    std::vector<std::vector<shm::MemberInfo>> members;  ///< For each device.
    policy::Claims claims;
    std::vector<policy::Occupancy> occupancies;  ///< For each device.

    /// Has no claims yet.
    Snapshot(const Nvml& nvml, std::string folder);

    /// The quick part, which is repeated after losing a race. What is lent to `priority` counts as free.
    void apply(policy::Claims latest, int priority = 0);
};

}  // namespace deft::placement
