// How full each device is. Reservations, the priority tables and NVML each know only some of its users.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "policy/claim.hpp"
#include "support/device.hpp"

namespace deft::policy {

/// A process in a device's priority table.
struct Member {
    std::uint32_t pid = 0;
    std::uint64_t pid_namespace = 0;
    int priority = 0;
    bool parked = false;  ///< NVML does not list it.
    bool lent = false;    ///< Its reservation is: see Claim::lent.
};

struct Occupancy {
    std::uint32_t holders = 0;     ///< Reservations.
    std::uint32_t unreserved = 0;  ///< Other processes that use Deft.
    std::uint32_t foreign = 0;     ///< Listed by NVML, and not known to Deft.
    bool unseen = false;           ///< Memory is in use that no listed process accounts for.
    std::uint32_t urgent = 0;
    bool exclusive = false;
    bool lent = false;  ///< Whoever takes it keeps a parked holder waiting. That holder is not counted.
    std::uint64_t promised = 0;  ///< Memory that is reserved and not yet allocated.

    [[nodiscard]] std::uint32_t load() const { return holders + unreserved + foreign + (unseen ? 1 : 0); }
};

/// One for each device, as is `members`. NVML's PIDs are those of `pid_namespace`.
std::vector<Occupancy> occupancies(std::span<const Device> devices,
                                   std::span<const std::vector<Member>> members,
                                   std::span<const Claim> holders, std::uint64_t pid_namespace);

/// The bytes that `need` asks of the device. A share is of the memory that processes can have, which is less
/// than the total, so that shares which add up to 100% fit.
std::uint64_t request_on(const Device& device, const Need& need);

/// The least part of a device's memory that is left to processes; the driver keeps the rest.
constexpr std::uint64_t nearly_all_of(std::uint64_t total) {
    return total / 20 * 19;
}

/// Memory that is neither allocated nor promised.
std::optional<std::uint64_t> room_on(const Device& device, const Occupancy& occupancy);

}  // namespace deft::policy
