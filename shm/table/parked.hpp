// Parked members, and the room that they claim while they restore. Two that each saw enough free memory for
// one would both fail, so each announces itself before it counts the others.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shm/table/membership.hpp"
#include "support/device.hpp"

namespace deft::shm {

/// Also withdraws a claim.
inline void mark_parked(const Membership& member, std::uint64_t needed_bytes) {
    const std::uint64_t mib = std::min<std::uint64_t>((needed_bytes + mebibyte - 1) / mebibyte, UINT32_MAX);
    member.slot().parked_mib.store(static_cast<std::uint32_t>(mib), std::memory_order_relaxed);
    member.slot().status.fetch_or(Status::parked_bit);
    member.slot().status.fetch_and(~Status::restoring_bit);
}

inline void mark_resident(const Membership& member) {
    member.slot().status.fetch_and(~(Status::parked_bit | Status::restoring_bit));
}

/// Claims the member's own room, and returns the bytes that others have claimed.
inline std::uint64_t begin_restore(const Membership& member) {
    member.slot().status.fetch_or(Status::restoring_bit);
    std::uint64_t claimed = 0;
    member.any_other(now(), policy::forgotten_after, [&claimed](const Slot& slot, Status status) {
        claimed += status.restoring() ? slot.parked_mib.load(std::memory_order_relaxed) * mebibyte : 0;
        return false;
    });
    return claimed;
}

}  // namespace deft::shm
