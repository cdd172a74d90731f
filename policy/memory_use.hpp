// What a process with a quota, or on a reserved device, tells the others of its memory there.
#pragma once

#include <cstdint>
#include <string>

#include "support/device.hpp"

namespace deft::policy {

/// The memory ledger holds these numbers.
enum class Presence : std::uint8_t { resident, in_transit, parked };

struct MemoryUse {
    DeviceKey device = 0;
    std::uint32_t pid = 0;
    std::uint64_t pid_namespace = 0;
    std::uint32_t reservation = 0;  ///< The Claim::serial of the one that it uses there, or 0.
    bool borrows = false;           ///< It has none, and uses a device that a parked holder lends.

    std::uint64_t quota = 0;  ///< 0 for none. The next two then mean nothing.
    std::uint64_t account = 0;
    std::string account_name{};

    Presence presence = Presence::resident;
    std::uint64_t charged = 0;   ///< What counts against its quota, wherever that memory is.
    std::uint64_t wanted = 0;    ///< What it is about to raise `charged` to, if the quota allows, or 0.
    std::uint64_t resident = 0;  ///< The part of `charged` that is certainly on the device.
    std::uint64_t moving = 0;    ///< Being allocated or freed just now.
    std::uint64_t overhead = 0;  ///< What it needs beyond `charged` to come back, such as for its context.
};

}  // namespace deft::policy
