// The gate protocol. The models in tests/model/ check it; change them together with it.
//
// A gate holds the arbiter's verdict. Whoever publishes something that the arbiter reads then settles the
// gates that depend on it: read the gate, run the arbiter, and compare-and-swap the result in. The swap
// always advances the gate's write count, even when the verdict stays the same. So a slower writer that read
// older words loses its swap and starts again, and nobody can reopen what another has just closed. If a
// writer dies half-way, the gate's owner repairs it: it settles its own gate at every heartbeat.
#pragma once

#include <chrono>
#include <cstdint>

#include "policy/arbiter.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

/// A time in the control words. Whatever is stored, the result leaves room to add to it.
constexpr std::chrono::nanoseconds stored_time(std::uint64_t word) {
    return std::chrono::nanoseconds(static_cast<std::int64_t>(word & to_word(policy::never)));
}

/// After a change that concerns only those with a lower priority than this.
void settle_gates_below(Table& table, int priority);

void settle_all_gates(Table& table);

/// Returns the verdict. A slot without a member gets an open gate.
policy::Verdict settle_gate(Table& table, std::uint32_t slot);

/// Returns once the gate is open.
void wait_at_gate(Control& control);

void wake_watchdog(Control& control);

/// The time that a member has spent in a burst behind a closed gate, by the reason.
struct Waits {
    std::chrono::nanoseconds for_priority{0};
    std::chrono::nanoseconds for_deadline{0};
    std::chrono::nanoseconds for_slice{0};
    std::chrono::nanoseconds for_limit_or_resume{0};

    [[nodiscard]] std::chrono::nanoseconds held() const { return for_priority + for_deadline; }
    [[nodiscard]] std::chrono::nanoseconds total() const { return held() + for_slice + for_limit_or_resume; }
};

/// The wait that is under way counts too. A reader may miss it for the moment in which it ends.
Waits waits_of(const Control& control, std::chrono::nanoseconds now);

/// The hold that is under way, as if it ended now; of length 0 if there is none.
Hold current_hold(const Control& control, std::chrono::nanoseconds now);

}  // namespace deft::shm
