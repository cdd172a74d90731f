#include "shm/table/membership.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <system_error>

#include "shm/file/container.hpp"
#include "shm/table/gates.hpp"

namespace deft::shm {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;  // See layout.hpp.

void retire(Slot& slot) {
    slot.status.fetch_and(~(Status::member_bit | Status::active_bit));
}

}  // namespace

Condition Membership::condition() const {
    Header& header = table().header;
    if (const Condition found = condition_of(header.signature, table_format.signature);
        found != Condition::intact) {
        return found;
    }
    const Status own = status();
    const std::uint32_t used = header.slots_used.load();
    const bool intact =
        own.member() && own.generation() == generation_ && used > index() && used <= slot_count;
    return intact ? Condition::intact : Condition::overwritten;
}

void Membership::repair(const Applicant& applicant) {
    Header& header = table().header;
    // Or every scan would cover the whole table for good. Each member raises it again in its own repair.
    if (std::uint32_t used = header.slots_used.load(); used > slot_count) {
        header.slots_used.compare_exchange_strong(used, 0);
    }
    occupy(seat(), applicant);
    // The count of sleepers is lost, so it must never reach zero again.
    slot().host_waiters.fetch_add(1U << 30U);
    restore(header.signature, table_format.signature);
}

void Membership::move_to(std::unique_ptr<Seat> seat, const Applicant& applicant) {
    occupy(*seat, applicant);
    seat->earlier = std::move(seats_);
    seats_ = std::move(seat);
    std::atomic_ref(current_).store(seats_.get(), std::memory_order_release);
    keep_earlier_gates_open();
}

void Membership::keep_earlier_gates_open() const {
    for (const Seat* left = seat().earlier.get(); left != nullptr; left = left->earlier.get()) {
        if (Status{left->slot.status.load()}.member() || !Gate{left->slot.gate.load()}.open()) {
            retire(left->slot);
            settle_gate(*left->table, left->index);
        }
    }
}

void Membership::occupy(const Seat& seat, const Applicant& applicant) {
    Table& table = *seat.table;
    Slot& own = seat.slot;
    // Retire a dead predecessor first, so that nobody takes the new heartbeat for its.
    generation_ = Status{own.status.load()}.generation() + 1U;
    const Status vacant{std::uint64_t{generation_} << Status::generation_shift};
    own.status.store(vacant.word);

    for (auto* word : {&own.active_since, &own.turn_wanted_at, &own.closed_at, &own.held_ns, &own.launches,
                       &own.graph_launches, &own.copies, &own.points, &own.bursts, &own.anticipated,
                       &own.due_at, &own.ticket, &own.gated_graph_launches}) {
        word->store(0, relaxed);
    }
    for (auto* word : {&own.host_waiters, &own.work_done_us, &own.sync_mode, &own.deadline_us,
                       &own.graph_done_us, &own.graph_limit}) {
        word->store(0, relaxed);
    }
    own.min_share_ppm.store(static_cast<std::uint32_t>(std::lround(applicant.min_share * parts_per_million)),
                            relaxed);
    own.pid_namespace.store(own_pid_namespace(), relaxed);
    own.pid.store(static_cast<std::uint32_t>(::getpid()), relaxed);
    own.uid.store(::geteuid(), relaxed);
    own.name.store(applicant.name);
    own.tuning.store(applicant.tuning);
    own.demand.store({});
    own.forecast.store({});
    own.obstacle.store({});
    own.usage.store({});
    own.burst_lengths.clear();
    own.seen_active.store(to_word(now()), relaxed);
    own.heartbeat.store(to_word(now()), relaxed);

    std::uint32_t used = table.header.slots_used.load();
    while (used <= seat.index && !table.header.slots_used.compare_exchange_weak(used, seat.index + 1)) {
    }
    // Opens the vacant gate, so that a close below is timed like any other.
    settle_gate(table, seat.index);
    own.status.store(vacant.with_priority(applicant.priority).word | Status::member_bit |
                     (applicant.rotates ? Status::rotates_bit : 0));
    settle_all_gates(table);
}

void Membership::begin_burst(std::chrono::nanoseconds now, bool lenient) const {
    Slot& own = slot();
    own.bursts.fetch_add(1, relaxed);
    own.active_since.store(to_word(now), relaxed);
    const std::chrono::microseconds deadline(own.deadline_us.load(relaxed));
    set_activity(Status::active_bit | (lenient ? Status::lenient_bit : 0),
                 deadline.count() != 0 ? to_word(now + deadline) : 0);
}

void Membership::reserve(std::chrono::nanoseconds now) const {
    slot().active_since.store(to_word(now), relaxed);
    set_activity(Status::active_bit, 0);
}

void Membership::stop_being_lenient() const {
    settle_gates_below(table(), Status{slot().status.fetch_and(~Status::lenient_bit)}.priority());
}

void Membership::turn_idle() const {
    set_activity(0, 0);
}

void Membership::set_activity(std::uint64_t bits, std::uint64_t due_at) const {
    Slot& own = slot();
    const bool concerns_equals = (own.due_at.exchange(due_at, relaxed) | due_at) != 0;
    Status before = status();
    while (!own.status.compare_exchange_weak(
        before.word, (before.word & ~(Status::active_bit | Status::lenient_bit)) | bits)) {
    }
    settle_gates_below(table(), before.priority() + (concerns_equals ? 1 : 0));
}

void Membership::set_deadline(std::chrono::nanoseconds deadline) const {
    const std::uint32_t micros = to_micros(deadline);
    // Sequentially consistent, like a change of status, since gates depend on it.
    if ((slot().deadline_us.exchange(micros) != 0) != (micros != 0)) {
        settle_all_gates(table());
    }
}

void Membership::beat(std::chrono::nanoseconds now) const {
    Slot& own = slot();
    if (status().active()) {
        own.seen_active.store(to_word(now), relaxed);
    }
    // After a stop, during which the others ignored this process, every gate may be wrong.
    bool rank_changed =
        !policy::heard_within(age(own.heartbeat.exchange(to_word(now), relaxed), now), policy::stopped_after);
    // An overdue burst gets a new deadline, or one that never ends would stay ahead of its equals for good.
    if (std::uint64_t due_at = own.due_at.load(relaxed); due_at != 0 && age(due_at, now).count() > 0) {
        const std::chrono::microseconds deadline(own.deadline_us.load(relaxed));
        own.due_at.compare_exchange_strong(due_at, deadline.count() != 0 ? to_word(now + deadline) : 0);
        rank_changed = true;
    }
    if (rank_changed) {
        settle_all_gates(table());
    }
    settle_gate(table(), index());  // Even then: a damaged `slots_used` may leave this slot out of "all".
    keep_earlier_gates_open();
}

void Membership::leave() const {
    retire(slot());
    settle_all_gates(table());
    settle_gate(table(), index());  // As in beat(). No later beat would open it.
    keep_earlier_gates_open();
}

SlotPage Membership::map_slot_page() const {
    const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const Seat& own = seat();
    const std::size_t offset = slot_offset(own.index) % page_size;
    // An old size of 0 duplicates a shared mapping, which needs no descriptor and survives an unlink.
    void* address = ::mremap(reinterpret_cast<char*>(&own.slot) - offset, 0, page_size, MREMAP_MAYMOVE);
    if (address == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(), "cannot map the gate");
    }
    guard_mapping(address, page_size, Forks::excluded);
    return {address, page_size, offset};
}

bool Membership::sees_other_namespace() const {
    const std::uint64_t own = slot().pid_namespace.load(relaxed);
    const std::uint32_t used = table().slots_used();
    for (std::uint32_t index = 0; index < used; ++index) {
        const Slot& other = table().slots[index];
        if (Status{other.status.load()}.generation() != 0 && other.pid_namespace.load(relaxed) != own) {
            return true;
        }
    }
    return false;
}

}  // namespace deft::shm
