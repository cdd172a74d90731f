// What quotas and reservations leave to a process, and when an exclusive device is lent.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policy/claim.hpp"
#include "policy/memory_use.hpp"
#include "policy/occupancy.hpp"

namespace deft::policy {

/// One account on one device.
struct AccountUse {
    std::uint64_t id = 0;
    std::string name{};
    std::uint64_t quota = 0;  ///< The largest that any of its processes started with.
    std::uint64_t charged = 0;
    std::uint64_t wanted = 0;  ///< The same, if all that its processes are asking for were granted.
    std::uint32_t processes = 0;
};

/// Those with a quota, in the order of their first entries.
std::vector<AccountUse> accounts_on(DeviceKey device, std::span<const MemoryUse> uses);

/// The sum of an account's requests on the device.
std::uint64_t requested_by(std::uint64_t account, const Device& device, std::span<const Claim> holders);

/// A device's reservations, as they bear on one process.
struct Promises {
    bool any = false;               ///< Others have requests, even if they have all of that memory just now.
    std::uint64_t kept = 0;         ///< Requested by others, and not on the device.
    std::uint64_t moving = 0;       ///< By this much, the free memory may be out of step with `kept`.
    bool in_transit = false;        ///< Another holder is parking or waking, so that may last for seconds.
    std::uint64_t own_request = 0;  ///< Of the process's own reservation.
    std::uint64_t own_use = 0;      ///< By all processes of that reservation, with their contexts.

    /// Within its own request a process need not leave anything to others: placement has seen to it that all
    /// requests fit together.
    [[nodiscard]] bool bear_on(std::uint64_t bytes) const {
        return any && (own_use > own_request || bytes > own_request - own_use || own_request == 0);
    }

    /// How much of the device's `free` memory the process can have.
    [[nodiscard]] std::uint64_t room_in(std::uint64_t free) const;
};

/// Whether the claim keeps memory on the device from a process of reservation `own`. An exclusive one does
/// not, since it keeps the process itself off, or else waits for it to end.
bool keeps_memory(const Claim& holder, DeviceKey device, std::uint32_t own);

Promises promises_on(DeviceKey device, std::uint64_t total, std::uint32_t own, std::span<const Claim> holders,
                     std::span<const MemoryUse> uses);

enum class Fit : std::uint8_t { yes, unsure, no };

/// Whether taking `bytes` of `free` leaves what is kept. It is unsure while that depends on what is moving.
Fit fit_of(std::uint64_t bytes, std::uint64_t free, std::uint64_t kept, std::uint64_t moving);

/// The priority above which an exclusive holder lends its devices. Empty unless all its processes are parked.
std::optional<int> lends_above(const Claim& holder, std::span<const MemoryUse> uses,
                               std::span<const Member> members);

/// Marks the holders that lend to that priority, and keeps their devices from waiters that could not borrow
/// them.
void lend_to(int priority, Claims& claims);

/// Whether the member is a process of a holder that is so marked.
bool is_lent(const Member& member, std::span<const Claim> holders, std::span<const MemoryUse> uses);

/// The PID of a process that has borrowed one of the exclusive holder's devices.
std::optional<std::uint32_t> borrower_from(const Claim& lender, std::span<const Claim> holders,
                                           std::span<const MemoryUse> uses);

}  // namespace deft::policy
