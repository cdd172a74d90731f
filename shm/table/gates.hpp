// The gate protocol. tests/model/gates.pml checks it; change the two together.
//
// A gate is a function of all members' status. Whoever changes a status then settles the gates that depend
// on it: read the gate, read every status, and compare-and-swap the result in. The swap always advances the
// gate's write count, even when the flags stay the same. So a slower writer that read an older status loses
// its swap and starts again, and nobody can reopen what another has just closed. If a writer dies half-way,
// the gate's owner repairs it: it settles its own gate at every heartbeat.
#pragma once

#include <chrono>
#include <cstdint>

#include "policy/ranking.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

policy::Contender contender(const Slot& slot, Status status);

/// After a member turned active or idle: with its priority, or with one more if that concerns its equals.
void settle_gates_below(Table& table, int priority);

/// After a join, a leave or a change of priority.
void settle_all_gates(Table& table);

/// At a heartbeat, and around a turn. A slot without a member gets an open gate.
void settle_gate(Table& table, std::uint32_t slot);

/// Returns once the slot's gate is open.
void wait_at_gate(Slot& slot);

/// The hold that is under way, as if it ended now; of length 0 if there is none.
Hold current_hold(const Slot& slot, std::chrono::nanoseconds now);

/// The time that the member has spent active behind a held gate, the current wait included.
std::chrono::nanoseconds time_held(const Slot& slot, std::chrono::nanoseconds now);

}  // namespace deft::shm
