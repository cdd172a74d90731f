#include "shm/table/turns.hpp"

#include <algorithm>

#include "policy/ranking.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;  // See layout.hpp.

constexpr std::chrono::microseconds progress_poll{200};

struct Queue {
    std::uint32_t first = 0;
    double largest_share = 0;
};

/// The live members that want a turn, as member `own` sees them.
Queue read_queue(const Table& table, std::uint32_t own, double own_share, nanoseconds now) {
    Queue queue{own, own_share};
    std::uint64_t earliest = table.slots[own].turn_wanted_at.load(relaxed);
    const std::uint32_t used = table.slots_used();
    for (std::uint32_t index = 0; index < used; ++index) {
        const Slot& slot = table.slots[index];
        const std::uint64_t wanted_at = slot.turn_wanted_at.load(relaxed);
        if (wanted_at == 0 || !Status{slot.status.load()}.member() ||
            !policy::heard_within(age(slot.heartbeat.load(relaxed), now), policy::stopped_after)) {
            continue;
        }
        const double share = std::min(slot.min_share_ppm.load(relaxed) / parts_per_million, 1.0);
        queue.largest_share = std::max(queue.largest_share, share);
        if (wanted_at < earliest) {
            earliest = wanted_at;
            queue.first = index;
        }
    }
    return queue;
}

}  // namespace

TurnTaker::TurnTaker(Table& table, std::uint32_t slot, double share)
    : table_(table),
      index_(slot),
      slot_(table.slots[slot]),
      share_(share),
      work_done_us_(slot_.work_done_us.load(relaxed)) {}

nanoseconds TurnTaker::step(nanoseconds now) {
    update_usage(now);
    const Status status{slot_.status.load()};
    const bool has_work = status.member() && status.active();
    if (turn_.running()) {
        if (has_work && usage_.work - at_boundary_.work < policy::turn_work &&
            now - at_boundary_.at < policy::longest_turn) {
            return progress_poll;
        }
        end();
    }
    if (!has_work || !Gate{slot_.gate.load()}.held() || !ledger_.owed(share_)) {
        slot_.turn_wanted_at.store(0, relaxed);
        return policy::heartbeat_interval;
    }
    if (slot_.turn_wanted_at.load(relaxed) == 0) {
        slot_.turn_wanted_at.store(to_word(now), relaxed);
    }
    return try_to_begin();
}

void TurnTaker::update_usage(nanoseconds now) {
    // Streams report out of order, so only a step forward counts.
    // Acquire: the GPU zeroes a graph's part before it adds that to the whole, so it is never counted twice.
    const std::uint32_t whole = slot_.work_done_us.load(std::memory_order_acquire);
    const std::uint32_t reported = whole + slot_.graph_done_us.load(relaxed);
    if (const auto advance = static_cast<std::int32_t>(reported - work_done_us_); advance > 0) {
        work_done_us_ = reported;
        usage_.work += std::chrono::microseconds(advance);
    }
    if (turn_.running()) {
        time_in_turns_ += now - usage_.at;
    }
    usage_.at = now;
    usage_.waiting = time_held(slot_, now) + time_in_turns_;
    ledger_.record(usage_);
}

nanoseconds TurnTaker::try_to_begin() {
    const nanoseconds now = usage_.at;
    Turn latest{table_.header.turn.load()};
    const Queue queue = read_queue(table_, index_, share_, now);

    // A start far in the future is damage, and delays nobody.
    if (const nanoseconds since = age(latest.start_ns(), now); since > -policy::forgotten_after) {
        if (latest.running() && since < policy::abandoned_turn) {
            return policy::turn_work;
        }
        const std::chrono::microseconds charge(table_.header.turn_charge_us.load(relaxed));
        if (const nanoseconds period = policy::turn_period(charge, queue.largest_share); since < period) {
            return period - since;
        }
    }
    const Turn mine = Turn::begin(index_, now);
    if (queue.first != index_ || !table_.header.turn.compare_exchange_strong(latest.word, mine.word)) {
        return policy::turn_work;
    }
    turn_ = mine;
    slot_.turn_wanted_at.store(0, relaxed);
    const nanoseconds free_time = (now - at_boundary_.at) - (usage_.waiting - at_boundary_.waiting);
    overrun_ = std::max(usage_.work - at_boundary_.work - free_time, nanoseconds(0));
    at_boundary_ = usage_;
    // All gates, since a stopped process cannot close its own after a turn that it abandoned.
    if (latest.running()) {
        settle_all_gates(table_);
    } else {
        settle_gate(table_, index_);
    }
    return progress_poll;
}

void TurnTaker::end() {
    const nanoseconds work = overrun_ + (usage_.work - at_boundary_.work);
    const nanoseconds length = std::min<nanoseconds>(usage_.at - at_boundary_.at, policy::longest_turn);
    const auto charge =
        std::chrono::duration_cast<std::chrono::microseconds>(policy::turn_charge(work, length));
    table_.header.turn_charge_us.store(static_cast<std::uint32_t>(charge.count()), relaxed);
    // This fails, rightly, if someone took the turn for abandoned and began another.
    std::uint64_t expected = turn_.word;
    table_.header.turn.compare_exchange_strong(expected, turn_.ended().word);
    turn_ = {};
    at_boundary_ = usage_;
    settle_gate(table_, index_);
}

}  // namespace deft::shm
