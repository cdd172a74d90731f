#include "shm/membership.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <stdexcept>
#include <system_error>

#include "shm/container.hpp"
#include "shm/gates.hpp"

namespace deft::shm {

constexpr auto relaxed = std::memory_order_relaxed;  // See layout.hpp.

Membership::Membership(const std::string& dir, std::string_view gpu_uuid, const Applicant& applicant) {
    const std::string path = ensure_table(dir, gpu_uuid);
    const OpenTable file(path, Access::write);
    table_ = file.map();
    // The lowest free slot, so dead members' slots are reused and scans stay short.
    while (!file.try_lock_slot(index_)) {
        if (++index_ == slot_count) {
            throw std::runtime_error(
                fmt::format("{} is full, with {} processes; end some of them", path, slot_count));
        }
    }
    occupy(applicant);
}

void Membership::occupy(const Applicant& applicant) const {
    Slot& own = slot();
    // Retire a dead predecessor first, so that nobody takes the new heartbeat for its.
    const std::uint64_t generation = Status{own.status.load()}.generation() + 1U;
    const Status vacant{generation << Status::generation_shift};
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

    std::uint32_t used = table_->header.slots_used.load();
    while (used <= index_ && !table_->header.slots_used.compare_exchange_weak(used, index_ + 1)) {
    }
    // Opens the vacant gate, so that a close below is timed like any other.
    settle_gate(*table_, index_);
    own.status.store(vacant.with_priority(applicant.priority).word | Status::member_bit |
                     (applicant.rotates ? Status::rotates_bit : 0));
    settle_all_gates(*table_);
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
    settle_gates_below(*table_, Status{slot().status.fetch_and(~Status::lenient_bit)}.priority());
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
    settle_gates_below(*table_, before.priority() + (concerns_equals ? 1 : 0));
}

void Membership::set_deadline(std::chrono::nanoseconds deadline) const {
    const std::uint32_t micros = to_micros(deadline);
    // Sequentially consistent, like a change of status, since gates depend on it.
    if ((slot().deadline_us.exchange(micros) != 0) != (micros != 0)) {
        settle_all_gates(*table_);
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
        settle_all_gates(*table_);
    } else {
        settle_gate(*table_, index_);
    }
}

void Membership::leave() const {
    slot().status.fetch_and(~(Status::member_bit | Status::active_bit));
    settle_all_gates(*table_);
}

SlotPage Membership::map_slot_page() const {
    const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const std::size_t offset = slot_offset(index_) % page_size;
    // An old size of 0 duplicates a shared mapping, which needs no descriptor and survives an unlink.
    void* address = ::mremap(reinterpret_cast<char*>(&slot()) - offset, 0, page_size, MREMAP_MAYMOVE);
    if (address == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(), "cannot map the gate");
    }
    return {address, page_size, offset};
}

bool Membership::sees_other_namespace() const {
    const std::uint64_t own = slot().pid_namespace.load(relaxed);
    const std::uint32_t used = table_->slots_used();
    for (std::uint32_t index = 0; index < used; ++index) {
        const Slot& other = table_->slots[index];
        if (Status{other.status.load()}.generation() != 0 && other.pid_namespace.load(relaxed) != own) {
            return true;
        }
    }
    return false;
}

}  // namespace deft::shm
