// Minimum-share turns: one at a time on a GPU, the longest waiter first.
#pragma once

#include <chrono>
#include <cstdint>

#include "policy/min_share.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

/// Gets one member its minimum share. Only the member's watchdog thread uses it.
class TurnTaker {
public:
    TurnTaker(Table& table, std::uint32_t slot, double share);

    /// Begins or ends a turn if one is due. Returns how soon it should be called again.
    std::chrono::nanoseconds step(std::chrono::nanoseconds now);

private:
    void update_usage(std::chrono::nanoseconds now);
    std::chrono::nanoseconds try_to_begin();
    void end();

    Table& table_;
    std::uint32_t index_;
    Slot& slot_;
    double share_;

    policy::ShareLedger ledger_;
    policy::Usage usage_;
    std::uint32_t work_done_us_;
    std::chrono::nanoseconds time_in_turns_{0};

    Turn turn_;                            ///< Running only while this member has it.
    policy::Usage at_boundary_;            ///< When its latest turn began or ended.
    std::chrono::nanoseconds overrun_{0};  ///< Work done after the previous turn ended; this one pays for it.
};

}  // namespace deft::shm
