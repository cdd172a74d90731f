#include "shm/table/rotation.hpp"

#include <utility>

#include "shm/table/gates.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;

/// If this is changing just now, the next heartbeats repair what others made of the old ticket.
bool ticket_counts(const Membership& member) {
    return member.gate().outranked() && member.slot().deadline_us.load(std::memory_order_relaxed) == 0;
}

void settle_equals(const Membership& member) {
    settle_gates_below(member.table(), member.status().priority() + 1);
}

/// The line, as one member sees it.
struct Line {
    Slot* first_slot = nullptr;
    std::uint64_t first_ticket = 0;
    unsigned ahead = 0;
    unsigned length = 1;
};

Line read_line(const Membership& member, const policy::Contender& own, nanoseconds now) {
    Line line{&member.slot(), own.ticket};
    member.any_other(now, policy::stopped_after, [&](Slot& slot, Status status) {
        if (const policy::Contender other = contender(slot, status);
            other.in_line() && other.priority == own.priority) {
            ++line.length;
            line.ahead += other.ticket < own.ticket ? 1 : 0;
            if (other.ticket < line.first_ticket) {
                line.first_ticket = other.ticket;
                line.first_slot = &slot;
            }
        }
        return false;
    });
    return line;
}

void send_to_the_back(const Membership& sender, Slot& slot, std::uint64_t ticket, nanoseconds now) {
    // This fails, rightly, if the work has finished or someone else was faster.
    if (slot.ticket.compare_exchange_strong(ticket, to_word(now))) {
        settle_equals(sender);
    }
}

}  // namespace

void get_in_line(const Membership& member, nanoseconds now) {
    member.slot().ticket.store(to_word(now));
    // A ticket at the back opens no other gate. Those that a new crowd should close can wait for a hand-over.
    if (ticket_counts(member)) {
        settle_gate(member.table(), member.index());
    }
}

void leave_line(const Membership& member) {
    member.slot().ticket.store(0);
    if (ticket_counts(member)) {
        settle_equals(member);
    }
}

nanoseconds Rotation::step(nanoseconds now) {
    const policy::Contender own = contender(member_.slot(), member_.status());
    if (!own.in_line() || !ticket_counts(member_)) {
        return policy::heartbeat_interval;
    }
    if (age(own.ticket, now) < -policy::forgotten_after) {  // Damage, which would never come first.
        send_to_the_back(member_, member_.slot(), own.ticket, now);
        return slice;
    }
    const Line line = read_line(member_, own, now);
    if (line.length < policy::smallest_crowd) {
        return policy::heartbeat_interval;
    }
    const nanoseconds free_time = now - time_held(member_.slot(), now);
    if (std::exchange(first_ticket_, line.first_ticket) != line.first_ticket || free_time < first_since_) {
        first_since_ = free_time;
    } else if (line.ahead > 0 && free_time - first_since_ >= slice) {
        send_to_the_back(member_, *line.first_slot, line.first_ticket, now);
        return nanoseconds(0);  // To see the next one begin.
    }
    // No other process wakes this thread, which spares the urgent one a system call. It looks again when
    // those ahead are about half done.
    return line.ahead > 0 ? line.ahead * slice / 2 : slice;
}

}  // namespace deft::shm
