#include "shm/table/room.hpp"

#include <algorithm>

#include "shm/file/futex.hpp"
#include "shm/table/gates.hpp"
#include "support/device.hpp"

namespace deft::shm {
namespace {

policy::Tenant tenant_in(const Control& control, std::uint32_t index, Status status,
                         std::chrono::nanoseconds now) {
    const SwapWords& words = control.swap;
    const std::uint64_t last_work = std::max(control.worked_at.load(), control.burst_since.load());
    policy::Tenant tenant;
    tenant.id = index;
    tenant.priority = status.priority();
    tenant.swaps = status.is(Status::swaps);
    tenant.swapped = status.is(Status::swapped);
    tenant.offer = std::min(words.movable_mib.load(), words.most_mib.load()) * mebibyte;
    tenant.wanted = status.is(Status::wants_room) ? words.wanted_mib.load() * mebibyte : 0;
    tenant.since = stored_time(words.since.load());
    tenant.worked_at = status.is(Status::in_burst) ? now : stored_time(last_work);
    return tenant;
}

}  // namespace

Tenants read_tenants(const Membership& member, std::chrono::nanoseconds silence) {
    Tenants tenants;
    tenants.now = now();
    tenants.own = tenant_in(member.control(), member.index(), member.status(), tenants.now);
    member.for_each_other(tenants.now, silence, [&tenants](const Slot& slot, Status status) {
        tenants.others.push_back(tenant_in(slot.control, slot.index, status, tenants.now));
        if (status.is(Status::restoring)) {
            tenants.restoring += slot.control.parked_mib.load() * mebibyte;
        }
    });
    return tenants;
}

bool any_member_is(const Table& table, std::uint64_t flags, std::uint32_t except) {
    for (std::uint32_t index = 0, used = table.slots_used(); index < used; ++index) {
        const Control& other = table.controls[index];
        if (const Status status{other.status.load()};
            status.is(flags) && status.is(Status::member) && index != except &&
            policy::heard_within(age(other.heartbeat.load(), now()), unreachable_after)) {
            return true;
        }
    }
    return false;
}

bool is_asked_by(const Membership& member, std::uint32_t asker) {
    return member.table().controls[asker % slot_count].swap.asked.load() == member.index() + 1;
}

std::uint32_t ring_for_room(Control& control) {
    const std::uint32_t ring = control.swap.rings.fetch_add(1) + 1;
    futex_wake_all(control.swap.rings);
    return ring;
}

void Wish::publish() const {
    SwapWords& words = member_.control().swap;
    words.wanted_mib.store(whole_mib(bytes_));
    words.asked.store(victim_ ? *victim_ + 1 : 0);
    member_.set_flag(Status::wants_room, bytes_ != 0);
}

void Wish::announce(std::uint64_t bytes) {
    bytes_ = bytes;
    victim_.reset();
    publish();
}

void Wish::ask(std::uint32_t victim, std::uint64_t bytes) {
    Control& control = member_.table().controls[victim % slot_count];
    bytes_ = bytes;
    victim_ = victim;
    asked_ = &control;
    generation_ = Status{control.status.load()}.generation();
    publish();
    ring_ = ring_for_room(control);
}

void Wish::withdraw() {
    if (bytes_ != 0) {
        announce(0);
    }
}

bool Wish::awaits_answer() {
    if (!victim_) {
        return false;
    }
    publish();
    const Status status{asked_->status.load()};
    return status.is(Status::member) && status.generation() == generation_ &&
           policy::heard_within(age(asked_->heartbeat.load(), now()), unreachable_after) &&
           static_cast<std::int32_t>(asked_->swap.answered.load() - ring_) < 0;
}

}  // namespace deft::shm
