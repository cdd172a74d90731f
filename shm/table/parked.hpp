// Parked members, and the room that they claim while they restore. Two that each saw enough free memory for
// one would both fail, so each announces itself before it counts the others.
#pragma once

#include <cstdint>

#include "shm/table/gates.hpp"
#include "shm/table/membership.hpp"
#include "shm/table/room.hpp"

namespace deft::shm {

/// Also withdraws a claim.
inline void mark_parked(const Membership& member, std::uint64_t needed_bytes) {
    member.control().parked_mib.store(whole_mib(needed_bytes), std::memory_order_relaxed);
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
    return read_tenants(member, policy::forgotten_after).spoken_for();
}

}  // namespace deft::shm
