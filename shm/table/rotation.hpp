// The line in which a crowd takes the GPU one at a time; policy/ranking.hpp has the rule.
//
// A member holds a ticket while it has work. As under the driver, it gives way when that work has finished or
// its slice is over. Those who wait end the slice, so a first one that is frozen or dead costs no more.
#pragma once

#include <chrono>
#include <cstdint>

#include "shm/table/membership.hpp"

namespace deft::shm {

/// After the member has turned active. If it must wait, its gate is closed when this returns.
void get_in_line(const Membership& member, std::chrono::nanoseconds now);
void leave_line(const Membership& member);

/// Keeps the line moving while a member is in it. Only the member's watchdog thread uses it.
class Rotation {
public:
    /// About one of the driver's own.
    static constexpr std::chrono::milliseconds slice{2};

    explicit Rotation(const Membership& member) : member_(member) {}

    /// Returns how soon it should be called again. Call it also when the member begins to wait.
    std::chrono::nanoseconds step(std::chrono::nanoseconds now);

private:
    const Membership& member_;
    std::uint64_t first_ticket_ = 0;
    /// When that ticket was first seen at the front, on a clock that stops while the crowd is held.
    std::chrono::nanoseconds first_since_{0};
};

}  // namespace deft::shm
