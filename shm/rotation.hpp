// The line in which a crowd takes the GPU one at a time; policy/ranking.hpp has the rule.
//
// A member holds a ticket while it has work. Like the driver, it gives way when that work has finished or
// its slice is over. Only the owner writes a ticket, so nothing is handed over that a death could lose.
#pragma once

#include <chrono>
#include <cstdint>

#include "shm/membership.hpp"

namespace deft::shm {

/// After the member has turned active. If it must wait, its gate is closed when this returns.
void get_in_line(const Membership& member, std::chrono::nanoseconds now);
void leave_line(const Membership& member);

/// Sends a member to the back of the line after each slice. Only its watchdog thread uses it.
class Rotation {
public:
    /// About one of the driver's own, so that a crowd's members wait no longer than without Deft.
    static constexpr std::chrono::milliseconds slice{2};

    explicit Rotation(const Membership& member) : member_(member) {}

    /// Returns how soon it should be called again.
    std::chrono::nanoseconds step(std::chrono::nanoseconds now);

private:
    void go_to_the_back(std::uint64_t ticket, std::chrono::nanoseconds now) const;

    const Membership& member_;
    std::uint64_t first_with_ = 0;  ///< The ticket with which it was last seen first in line.
    /// On a clock that stops while the member is held.
    std::chrono::nanoseconds slice_ends_{0};
};

}  // namespace deft::shm
