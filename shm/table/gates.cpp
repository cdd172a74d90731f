#include "shm/table/gates.hpp"

#include <algorithm>
#include <climits>

#include "policy/min_share.hpp"
#include "policy/ranking.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/futex.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;  // See layout.hpp.

// Every lost swap means that another writer made progress, so this bound is met only in a table that is being
// overwritten. The next heartbeat then settles what is left.
constexpr int most_attempts = 1000;

/// One reading of all that gates depend on.
class Standings {
public:
    explicit Standings(const Table& table) : turn_{table.header.turn.load()}, now_(shm::now()) {
        const std::uint32_t used = table.slots_used();
        for (std::uint32_t index = 0; index < used; ++index) {
            const Slot& slot = table.slots[index];
            if (const Status status{slot.status.load()}; status.member()) {
                ranking_.add(contender(slot, status), age(slot.heartbeat.load(relaxed), now_));
            }
        }
    }

    [[nodiscard]] std::uint32_t flags_for(std::uint32_t index, const Slot& slot, Status status) const {
        if (!status.member()) {
            return Gate::open_bit;
        }
        const policy::Contender process = contender(slot, status);
        const bool in_turn = turn_.belongs_to(index) && age(turn_.start_ns(), now_) < policy::abandoned_turn;
        std::uint32_t passage = Gate::open_bit;
        if (!in_turn && ranking_.holds(process)) {
            passage = 0;
        } else if (!in_turn && ranking_.waits_in_line(process)) {
            passage = Gate::waits_in_line_bit;
        }
        return passage | (ranking_.has_above(process) ? Gate::outranked_bit : 0) |
               (ranking_.has_below(process) ? Gate::outranks_bit : 0);
    }

    [[nodiscard]] nanoseconds now() const { return now_; }

private:
    Turn turn_;
    nanoseconds now_;
    policy::Ranking ranking_;
};

nanoseconds current_wait(const Slot& slot, std::uint64_t closed_at, nanoseconds now) {
    if (closed_at == 0 || !Status{slot.status.load()}.active()) {
        return {};
    }
    return std::max(age(std::max(closed_at, slot.active_since.load(relaxed)), now), nanoseconds(0));
}

Hold hold_since(const Slot& slot, std::uint64_t closed_at, nanoseconds now) {
    return Hold::ending(now, current_wait(slot, closed_at, now), closed_at > slot.active_since.load(relaxed));
}

bool swap_gate(Slot& slot, Gate seen, std::uint32_t flags, nanoseconds now) {
    const Gate wanted = seen.next(flags);
    std::uint32_t expected = seen.word;
    if (!slot.gate.compare_exchange_strong(expected, wanted.word)) {
        return false;
    }
    if (!seen.open() && wanted.open() && slot.host_waiters.load() != 0) {
        futex_wake_all(slot.gate);
    }
    if (!seen.held() && wanted.held()) {
        slot.closed_at.store(to_word(now), relaxed);
    } else if (wanted.held()) {
        // Zero if the closer died, or a slow opener came after it. The minimum share would then never begin.
        if (slot.closed_at.load(relaxed) == 0) {
            slot.closed_at.store(to_word(now), relaxed);
        }
    } else if (seen.held()) {
        const std::uint64_t closed_at = slot.closed_at.exchange(0, relaxed);
        if (const nanoseconds wait = current_wait(slot, closed_at, now); wait.count() != 0) {
            slot.held_ns.fetch_add(to_word(wait), relaxed);
            slot.holds.add(hold_since(slot, closed_at, now));
        }
    }
    return true;
}

/// Settles the gates in [first, end) whose priority is below `limit`. One reading serves them all, so the
/// cost grows with the number of members, not with its square.
void settle(Table& table, std::uint32_t first, std::uint32_t end, int limit) {
    std::array<std::uint32_t, slot_count> seen;  // NOLINT(*-member-init): filled before use, on a hot path.
    for (int attempt = 0; first < end && attempt < most_attempts; ++attempt) {
        for (std::uint32_t index = first; index < end; ++index) {
            seen[index] = table.slots[index].gate.load();
        }
        const Standings standings(table);
        std::uint32_t first_lost = end;
        std::uint32_t end_lost = first;
        for (std::uint32_t index = first; index < end; ++index) {
            Slot& slot = table.slots[index];
            const Status status{slot.status.load()};
            if (status.priority() < limit &&
                !swap_gate(slot, {seen[index]}, standings.flags_for(index, slot, status), standings.now())) {
                first_lost = std::min(first_lost, index);
                end_lost = index + 1;
            }
        }
        first = first_lost;
        end = end_lost;
    }
}

}  // namespace

policy::Contender contender(const Slot& slot, Status status) {
    return {status.priority(),         status.active(),
            status.lenient(),          slot.deadline_us.load(relaxed) != 0,
            slot.due_at.load(relaxed), status.rotates() ? slot.ticket.load() : 0};
}

void settle_gates_below(Table& table, int priority) {
    settle(table, 0, table.slots_used(), priority);
}

void settle_all_gates(Table& table) {
    settle(table, 0, table.slots_used(), INT_MAX);
}

void settle_gate(Table& table, std::uint32_t slot) {
    settle(table, slot, slot + 1, INT_MAX);
}

void wait_at_gate(Slot& slot) {
    slot.host_waiters.fetch_add(1);
    for (Gate gate{slot.gate.load()}; !gate.open(); gate = {slot.gate.load()}) {
        // The limit covers an opener that dies between its swap and its wake-up call.
        futex_wait(slot.gate, gate.word, policy::heartbeat_interval);
    }
    slot.host_waiters.fetch_sub(1);
}

Hold current_hold(const Slot& slot, nanoseconds now) {
    return Gate{slot.gate.load()}.held() ? hold_since(slot, slot.closed_at.load(relaxed), now) : Hold{};
}

nanoseconds time_held(const Slot& slot, nanoseconds now) {
    std::uint64_t held = slot.held_ns.load(relaxed);
    if (Gate{slot.gate.load()}.held()) {
        held += to_word(current_wait(slot, slot.closed_at.load(relaxed), now));
    }
    // Halved in range, so that callers can add and subtract even a damaged value.
    return nanoseconds(static_cast<std::int64_t>(held & (UINT64_MAX >> 2U)));
}

}  // namespace deft::shm
