#include "shm/table/gates.hpp"

#include <algorithm>
#include <climits>

#include "shm/file/clock.hpp"
#include "shm/file/futex.hpp"
#include "support/relaxed.hpp"

namespace deft::shm {
namespace {

using policy::Wait;
using std::chrono::nanoseconds;

// Every lost swap means that another writer made progress, so this bound is met only in a table that is being
// overwritten. The next heartbeat then settles what is left.
constexpr int most_attempts = 1000;

policy::Contender contender(const Control& control, std::uint32_t index, Status status, nanoseconds now) {
    policy::Contender member;
    member.id = index;
    member.priority = status.priority();
    member.silence = age(control.heartbeat.load(), now);
    member.parked = status.asleep();
    member.drains = status.is(Status::drains);
    member.paused = status.is(Status::paused);
    member.observes = status.is(Status::observes);
    member.limited_until =
        std::max(stored_time(control.job_paid_until.load()), stored_time(control.account_paid_until.load()));
    member.has_work = status.is(Status::has_work);
    member.demand = {stored_time(control.demand_from.load()), stored_time(control.demand_until.load()),
                     stored_time(control.due_at.load()), status.is(Status::yields)};
    member.finishes_soon = status.is(Status::finishes_soon);
    member.leaves_gaps = status.is(Status::leaves_gaps);
    member.ends_slice = status.is(Status::ends_slice);
    member.keeps_slice = status.is(Status::keeps_slice);
    if (status.is(Status::in_collective | Status::awaited)) {
        member.catch_up =
            status.is(Status::awaited) ? policy::CatchUp::for_peer : policy::CatchUp::own_streams;
    }
    member.has_deadline = status.is(Status::has_deadline);
    member.over_share = status.is(Status::over_share);
    member.spans_gpus = status.is(Status::spans_gpus);
    member.wants_shares = status.is(Status::wants_shares);
    member.runs_beside = status.is(Status::runs_beside);
    member.virtual_time = stored_time(control.virtual_time.load()) % policy::never;
    member.has_min_share = status.is(Status::has_min_share);
    member.owed_since = stored_time(control.owed_since.load());
    member.rest_until = stored_time(control.rest_until.load());
    return member;
}

/// How long the member has been in a burst since its gate closed.
nanoseconds wait_since(const Control& control, std::uint64_t closed_at, nanoseconds now) {
    if (closed_at == 0 || !Status{control.status.load()}.is(Status::in_burst)) {
        return {};
    }
    return std::max(age(std::max(closed_at, control.burst_since.load(relaxed)), now), nanoseconds(0));
}

Hold hold_since(const Control& control, std::uint64_t closed_at, nanoseconds now) {
    return Hold::ending(now, wait_since(control, closed_at, now),
                        closed_at > control.burst_since.load(relaxed));
}

void count_wait(const Slot& slot, Gate before, Gate after, nanoseconds now) {
    Control& control = slot.control;
    const std::uint64_t closes_at = after.wait() == Wait::none ? 0 : to_word(now);
    if (before.wait() == after.wait()) {
        // Zero if the closer died, or a slow opener came after it. The minimum share would then never begin.
        if (closes_at != 0 && control.closed_at.load(relaxed) == 0) {
            control.closed_at.store(closes_at, relaxed);
        }
        return;
    }
    const std::uint64_t closed_at = control.closed_at.exchange(closes_at, relaxed);
    if (const nanoseconds wait = wait_since(control, closed_at, now);
        before.wait() != Wait::none && wait.count() != 0) {
        control.waited_ns[wait_index(before.wait())].fetch_add(to_word(wait), relaxed);
        if (before.held()) {
            slot.statistics.holds.add(hold_since(control, closed_at, now));
        }
    }
}

bool swap_gate(const Slot& slot, Gate seen, const policy::Verdict& verdict, nanoseconds now) {
    Control& control = slot.control;
    const Gate wanted = seen.next(verdict);
    if (std::uint32_t expected = seen.word; !control.gate.compare_exchange_strong(expected, wanted.word)) {
        return false;
    }
    count_wait(slot, seen, wanted, now);
    if (!seen.open() && wanted.open() && control.host_waiters.load() != 0) {
        futex_wake_all(control.gate);
    }
    // The watchdog ends a slice, and begins a catch-up.
    if ((!seen.has_slice() && wanted.has_slice()) ||
        (!seen.held() && wanted.held() && control.wakes_when_held.load(relaxed) != 0)) {
        wake_watchdog(control);
    }
    return true;
}

struct Settled {
    policy::Verdict verdict;  ///< The last one.
    bool newly_outranked = false;
    bool slice_taken = false;
};

/// Settles the gates in [first, end) whose priority is below `limit`. One run of the arbiter serves them all,
/// so the cost grows with the number of members, not with its square.
Settled settle_range(Table& table, std::uint32_t first, std::uint32_t end, int limit) {
    std::array<std::uint32_t, slot_count> seen;  // NOLINT(*-member-init): filled before use, on a hot path.
    Settled settled;
    for (int attempt = 0; first < end && attempt < most_attempts; ++attempt) {
        for (std::uint32_t index = first; index < end; ++index) {
            seen[index] = table.controls[index].gate.load();
        }
        const nanoseconds time = now();  // After the gates, since the verdict depends on it too.
        policy::Arbiter arbiter(time);
        for (std::uint32_t index = 0, used = table.slots_used(); index < used; ++index) {
            if (const Status status{table.controls[index].status.load()}; status.is(Status::member)) {
                arbiter.add(contender(table.controls[index], index, status, time));
            }
        }
        std::uint32_t first_lost = end;
        std::uint32_t end_lost = first;
        for (std::uint32_t index = first; index < end; ++index) {
            const Slot slot = table.slot(index);
            const Status status{slot.control.status.load()};
            if (status.priority() >= limit) {
                continue;
            }
            settled.verdict = status.is(Status::member)
                                  ? arbiter.verdict(contender(slot.control, index, status, time))
                                  : policy::Verdict{};
            if (const Gate before{seen[index]}; swap_gate(slot, before, settled.verdict, time)) {
                settled.newly_outranked |= settled.verdict.outranked && !before.outranked();
                settled.slice_taken |= before.has_slice() && !settled.verdict.has_slice;
            } else {
                first_lost = std::min(first_lost, index);
                end_lost = index + 1;
            }
        }
        first = first_lost;
        end = end_lost;
    }
    return settled;
}

/// Also settles all gates where a member may have published something without doing so itself. Or a crowd
/// could be left with nobody running until the next heartbeat.
policy::Verdict settle(Table& table, std::uint32_t first, std::uint32_t end, int limit) {
    const Settled settled = settle_range(table, first, end, limit);
    // A member leaves its equals' gates alone until its own says `outranked`, so its words must be read again
    // after that. And it hands on only a slice that it knows of, so one that it loses alone has no heir yet.
    if (settled.newly_outranked || (settled.slice_taken && end - first == 1)) {
        settle_range(table, 0, table.slots_used(), INT_MAX);
    }
    return settled.verdict;
}

}  // namespace

void settle_gates_below(Table& table, int priority) {
    settle(table, 0, table.slots_used(), priority);
}

void settle_all_gates(Table& table) {
    settle(table, 0, table.slots_used(), INT_MAX);
}

policy::Verdict settle_gate(Table& table, std::uint32_t slot) {
    return settle(table, slot, slot + 1, INT_MAX);
}

void wait_at_gate(Control& control) {
    control.host_waiters.fetch_add(1);
    for (Gate gate{control.gate.load()}; !gate.open(); gate = {control.gate.load()}) {
        // The limit covers an opener that dies between its swap and its wake-up call.
        futex_wait(control.gate, gate.word, policy::heartbeat_interval);
    }
    control.host_waiters.fetch_sub(1);
}

void wake_watchdog(Control& control) {
    control.doorbell.fetch_add(1);
    futex_wake_all(control.doorbell);
}

Waits waits_of(const Control& control, nanoseconds now) {
    const Gate gate{control.gate.load()};
    const auto total = [&](Wait reason) {
        std::uint64_t waited = control.waited_ns[wait_index(reason)].load(relaxed);
        if (gate.wait() == reason) {
            waited += to_word(wait_since(control, control.closed_at.load(relaxed), now));
        }
        return stored_time(waited) % (policy::never / 8);  // So that even damaged ones can be summed.
    };
    return {total(Wait::for_priority), total(Wait::for_deadline), total(Wait::for_slice),
            total(Wait::for_limit) + total(Wait::for_resume)};
}

Hold current_hold(const Control& control, nanoseconds now) {
    return Gate{control.gate.load()}.held() ? hold_since(control, control.closed_at.load(relaxed), now)
                                            : Hold{};
}

}  // namespace deft::shm
