// Parked members, and the room that they claim while they restore. Two that each saw enough free memory for
// one would both fail, so each announces itself before it counts the others.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shm/table/gates.hpp"
#include "shm/table/membership.hpp"
#include "support/device.hpp"

namespace deft::shm {

/// Also withdraws a claim.
inline void mark_parked(const Membership& member, std::uint64_t needed_bytes) {
    const std::uint64_t mib = std::min<std::uint64_t>((needed_bytes + mebibyte - 1) / mebibyte, UINT32_MAX);
    member.control().parked_mib.store(static_cast<std::uint32_t>(mib), std::memory_order_relaxed);
    member.set_flag(Status::parked, true);
    member.set_flag(Status::restoring, false);
    settle_all_gates(member.table());
}

inline void mark_resident(const Membership& member) {
    member.control().status.fetch_and(~(Status::parked | Status::restoring));
    settle_all_gates(member.table());
}

/// Claims the member's own room, and returns the bytes that others have claimed. Those below it place points
/// again from now on, so that its first request finds some.
inline std::uint64_t begin_restore(const Membership& member) {
    member.set_flag(Status::restoring, true);
    settle_all_gates(member.table());
    std::uint64_t claimed = 0;
    member.for_each_other(now(), policy::forgotten_after, [&claimed](const Slot& slot, Status status) {
        if (status.is(Status::restoring)) {
            claimed += slot.control.parked_mib.load(std::memory_order_relaxed) * mebibyte;
        }
    });
    return claimed;
}

}  // namespace deft::shm
