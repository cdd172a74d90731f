#include "shm/table/membership.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "shm/file/container.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/table_file.hpp"
#include "support/relaxed.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;

void retire(Control& control) {
    control.status.fetch_and(~(Status::member | Status::in_burst | Status::has_work));
}

void clear(std::span<std::atomic<std::uint64_t>> words) {
    for (auto& word : words) {
        word.store(0, relaxed);
    }
}

void introduce(Control& own, const Applicant& applicant) {
    for (auto* time : {&own.demand_from, &own.demand_until, &own.due_at, &own.owed_since}) {
        time->store(to_word(policy::never), relaxed);
    }
    for (auto* word : {&own.virtual_time, &own.rest_until, &own.burst_since, &own.closed_at,
                       &own.job_paid_until, &own.account_paid_until}) {
        word->store(0, relaxed);
    }
    clear(own.waited_ns);
    own.has_collectives.store(0, relaxed);
    own.wakes_when_held.store(0, relaxed);
    own.swap.clear();
    own.host_waiters.store(0, relaxed);
    own.job.store(applicant.job, relaxed);
    own.account.store(applicant.account, relaxed);
    own.limited_account.store(applicant.limited_account, relaxed);
    own.account_weight_thousandths.store(applicant.terms.account_weight_thousandths, relaxed);
    own.weight_thousandths.store(applicant.terms.weight_thousandths, relaxed);
    own.min_share_ppm.store(static_cast<std::uint32_t>(std::lround(applicant.min_share * parts_per_million)),
                            relaxed);
    own.worked_at.store(to_word(now()), relaxed);
    own.heartbeat.store(to_word(now()), relaxed);
}

void introduce(Statistics& own, const Applicant& applicant) {
    for (auto* word :
         {&own.launches, &own.graph_launches, &own.gated_graph_launches, &own.copies, &own.points,
          &own.bursts, &own.requests, &own.anticipated, &own.gpu_time_ns, &own.wasted_ns, &own.quiet_since}) {
        word->store(0, relaxed);
    }
    clear(own.reserved);
    own.swap.clear();
    own.products_cut.store(0, relaxed);
    own.products_whole.store(0, relaxed);
    own.sync_mode.store(0, relaxed);
    own.graph_limit.store(0, relaxed);
    own.burst_lengths.clear();
    own.request_lengths.clear();
    own.pid_namespace.store(own_pid_namespace(), relaxed);
    own.pid.store(static_cast<std::uint32_t>(::getpid()), relaxed);
    own.uid.store(::geteuid(), relaxed);
    own.name.store(applicant.name);
    own.version.store(applicant.version);
    own.tuning.store(applicant.tuning);
    own.terms.store(applicant.terms.sealed());
    own.account_name.store(applicant.account_name);
    own.account_kind.store(static_cast<std::uint32_t>(applicant.account_kind), relaxed);
    own.recent_use_ppm.store(0, relaxed);
    own.traffic.store({});
    own.forecast.store({});
    own.usage.store({});
    own.obstacle.store({});
}

}  // namespace

policy::Stake stake_of(const Control& control) {
    const auto weight = [](const auto& word) { return std::max(word.load(relaxed), 1U) / 1000.0; };
    return {control.account.load(relaxed), weight(control.account_weight_thousandths),
            weight(control.weight_thousandths)};
}

double min_share_of(const Control& control) {
    return std::min(control.min_share_ppm.load(relaxed) / parts_per_million, 1.0);
}

void Membership::publish(const policy::Demand& demand, std::uint64_t flags) const {
    Control& own = control();
    // If the old demand and the new one both cover this moment, so does any mix of their words.
    own.demand_until.store(to_word(demand.until));
    own.demand_from.store(to_word(demand.from));
    own.due_at.store(to_word(demand.due_at));
    flags |= demand.yields ? Status::yields : 0;
    constexpr std::uint64_t kept = ~(Status::has_work | Status::in_burst | Status::yields);
    for (std::uint64_t word = own.status.load();
         !own.status.compare_exchange_weak(word, (word & kept) | flags);) {
    }
}

bool Membership::set_flag(std::uint64_t flag, bool value) const {
    auto& word = control().status;
    return Status{word.load()}.is(flag) != value &&
           Status{value ? word.fetch_or(flag) : word.fetch_and(~flag)}.is(flag) != value;
}

unsigned Membership::others_running(nanoseconds now) const {
    unsigned others = 0;
    for_each_other(now, policy::stopped_after, [&others](const Slot& slot, Status other) {
        others += other.is(Status::has_work) && Gate{slot.control.gate.load()}.open() ? 1 : 0;
    });
    return others;
}

bool Membership::others_worked_since(nanoseconds time, nanoseconds now) const {
    bool found = false;
    for_each_other(now, policy::stopped_after, [&](const Slot& slot, Status other) {
        // Relaxed: the answer only decides how far one timing is believed.
        found = found || other.is(Status::has_work) ||
                age(slot.control.burst_since.load(relaxed), time) < nanoseconds(0);
    });
    return found;
}

policy::Verdict Membership::beat(nanoseconds now) const {
    Control& own = control();
    const bool in_burst = status().is(Status::in_burst);
    if (in_burst) {
        own.worked_at.store(to_word(now), relaxed);
    }
    const std::uint64_t previous = own.heartbeat.exchange(to_word(now));
    if (age(previous, std::exchange(last_beat_, now)) > policy::stopped_after) {
        rolled_back_.store(true, relaxed);
    }
    // After a stop, during which the others ignored this process, every gate may be wrong. And a process that
    // was stopped within a slice of its minimum share cannot close its own gate.
    if (!policy::heard_within(age(previous, now), policy::stopped_after) ||
        (in_burst && gate().outranks() && age(previous, now) >= policy::awake_within)) {
        settle_all_gates(table());
    }
    keep_earlier_gates_open();
    return settle_gate(table(), index());  // Even then: a damaged `slots_used` may leave it out of "all".
}

void Membership::leave() const {
    left_.store(true);
    retire(control());
    settle_all_gates(table());
    settle_gate(table(), index());  // As in beat(). No later beat would open it.
    keep_earlier_gates_open();
}

Condition Membership::condition() const {
    Header& header = table().header;
    if (const Condition found = condition_of(header.signature, table_format.signature);
        found != Condition::intact) {
        return found;
    }
    const Status own = status();
    const std::uint32_t used = header.slots_used.load();
    const bool intact = own.is(Status::member) && own.generation() == generation_ && used > index() &&
                        used <= slot_count && !rolled_back_.load(relaxed);
    return intact ? Condition::intact : Condition::overwritten;
}

void Membership::repair(const Applicant& applicant) {
    Header& header = table().header;
    // Or every scan would cover the whole table for good. Each member raises it again in its own repair.
    if (std::uint32_t used = header.slots_used.load(); used > slot_count) {
        header.slots_used.compare_exchange_strong(used, 0);
    }
    occupy(locked(), applicant);
    // The count of sleepers is lost, so it must never reach zero again.
    control().host_waiters.fetch_add(1U << 30U);
    restore(header.signature, table_format.signature);
}

void Membership::move_to(std::unique_ptr<LockedSlot> slot, const Applicant& applicant) {
    occupy(*slot, applicant);
    slot->earlier = std::move(slots_);
    slots_ = std::move(slot);
    current_.store(slots_.get(), std::memory_order_release);
    keep_earlier_gates_open();
}

void Membership::keep_earlier_gates_open() const {
    for (const LockedSlot* left = locked().earlier.get(); left != nullptr; left = left->earlier.get()) {
        Control& control = left->slot.control;
        if (Status{control.status.load()}.is(Status::member) || !Gate{control.gate.load()}.open()) {
            retire(control);
            settle_gate(*left->table, left->slot.index);
        }
    }
}

void Membership::occupy(const LockedSlot& locked, const Applicant& applicant) {
    Table& table = *locked.table;
    const auto& [index, own, own_statistics] = locked.slot;
    // For a monitor that has not seen the final count. Relaxed: the store of the status publishes it.
    own_statistics.predecessor_gpu_time_ns.store(own_statistics.gpu_time_ns.load(relaxed), relaxed);
    // Retire a dead predecessor first, so that nobody takes the new heartbeat for its.
    generation_ = Status{own.status.load()}.generation() + 1U;
    const Status vacant{std::uint64_t{generation_} << Status::generation_shift};
    own.status.store(vacant.word);
    introduce(own, applicant);
    introduce(own_statistics, applicant);
    if (RequestLog* requests = table.request_log(index)) {
        requests->clear();
    }
    rolled_back_.store(false, relaxed);

    std::uint32_t used = table.header.slots_used.load();
    while (used <= index && !table.header.slots_used.compare_exchange_weak(used, index + 1)) {
    }
    // Opens the vacant gate, so that a close below is timed like any other.
    settle_gate(table, index);
    own.status.store(vacant.with_priority(applicant.priority).word | Status::member |
                     (applicant.min_share > 0 ? Status::has_min_share : 0) |
                     (applicant.terms.paused != 0 ? Status::paused : 0) |
                     (applicant.terms.shares != 0 ? Status::wants_shares : 0) |
                     (applicant.runs_beside ? Status::runs_beside : 0));
    settle_all_gates(table);
}

PageView Membership::view_of_gate() const {
    const PageView view(&control().gate);
    guard_mapping(view.page, view.size, Forks::excluded);
    return view;
}

bool Membership::sees_other_namespace() const {
    const std::uint64_t own = statistics().pid_namespace.load(relaxed);
    for (std::uint32_t index = 0, used = table().slots_used(); index < used; ++index) {
        const Slot other = table().slot(index);
        if (Status{other.control.status.load()}.generation() != 0 &&
            other.statistics.pid_namespace.load(relaxed) != own) {
            return true;
        }
    }
    return false;
}

}  // namespace deft::shm
