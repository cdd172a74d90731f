#include "shm/rotation.hpp"

#include <algorithm>
#include <utility>

#include "shm/gates.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;

/// Tickets count only below a more urgent process. If one is joining just now, the next heartbeats repair
/// what it made of the old ticket.
void settle_equals(const Membership& member) {
    if (member.gate().outranked()) {
        settle_gates_below(member.table(), member.status().priority() + 1);
    }
}

struct Place {
    unsigned ahead = 0;
    unsigned length = 1;
};

Place place_in_line(const Membership& member, const policy::Contender& own, nanoseconds now) {
    Place place;
    member.any_other(now, policy::stopped_after, [&](const Slot& slot, Status status) {
        if (const policy::Contender other = contender(slot, status);
            other.in_line() && other.priority == own.priority) {
            ++place.length;
            place.ahead += other.ticket < own.ticket ? 1 : 0;
        }
        return false;
    });
    return place;
}

}  // namespace

void get_in_line(const Membership& member, nanoseconds now) {
    member.slot().ticket.store(to_word(now));
    // A ticket at the back opens no other gate. Those that a new crowd should close can wait for a hand-over.
    if (member.gate().outranked()) {
        settle_gate(member.table(), member.index());
    }
}

void leave_line(const Membership& member) {
    member.slot().ticket.store(0);
    settle_equals(member);
}

nanoseconds Rotation::step(nanoseconds now) {
    const policy::Contender own = contender(member_.slot(), member_.status());
    if (!own.in_line() || !member_.gate().outranked()) {
        return policy::heartbeat_interval;
    }
    if (age(own.ticket, now) < -policy::forgotten_after) {  // Damage, which would never come first.
        go_to_the_back(own.ticket, now);
        return slice;
    }
    const Place place = place_in_line(member_, own, now);
    if (place.length < policy::smallest_crowd) {
        return policy::heartbeat_interval;
    }
    // Nobody wakes this thread, which spares the urgent process a system call. It looks again when those
    // ahead are about half done.
    if (place.ahead > 0) {
        return place.ahead * slice / 2;
    }
    const nanoseconds free_time = now - time_held(member_.slot(), now);
    if (std::exchange(first_with_, own.ticket) != own.ticket) {
        slice_ends_ = free_time + slice;
    }
    // More than a slice is left only if the time held has been overwritten.
    if (const nanoseconds left = slice_ends_ - free_time; left > nanoseconds(0) && left <= slice) {
        return std::max<nanoseconds>(left, nanoseconds(slice) / 4);
    }
    go_to_the_back(own.ticket, now);
    return slice;
}

void Rotation::go_to_the_back(std::uint64_t ticket, nanoseconds now) const {
    // This fails, rightly, if the work has finished meanwhile.
    if (member_.slot().ticket.compare_exchange_strong(ticket, to_word(now))) {
        settle_equals(member_);
    }
}

}  // namespace deft::shm
