#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "scheduler/tracing/lane.hpp"
#include "scheduler/tracing/request_lane.hpp"
#include "scheduler/tracing/swap_lane.hpp"
#include "scheduler/work_tracker.hpp"
#include "shm/table/membership.hpp"
#include "support/file.hpp"
#include "support/log.hpp"

namespace deft::scheduler {

/// One GPU's part of DEFT_TRACE. Its thread reads logs that are kept anyway, so a launch costs no more.
class Tracer {
public:
    Tracer(const shm::Membership& membership, const WorkTracker& tracker, const std::string& path,
           int device);

    /// One look, and the sleep until the next. One thread calls this and finish().
    void round();

    /// Writes the rest, at exit.
    void finish();

private:
    void collect_holds();
    void collect_swaps();
    void collect_bursts(bool last);
    void show_current_hold();
    void write();
    void begin_next_write();

    const shm::Membership& membership_;
    const WorkTracker& tracker_;

    SharedLog file_;
    std::uint32_t process_;
    Lane bursts_;
    Lane holds_;
    RequestLane requests_;
    SwapLane swaps_;
    bool shows_swaps_ = false;
    std::string labels_;
    std::string under_way_;  ///< What had begun before `unwritten_`. A new file gets it after the labels.
    std::string unwritten_;
    std::uint64_t bursts_seen_ = 0;
    shm::HoldLog::Holds holds_seen_;
    std::uint32_t hold_count_seen_;
    std::chrono::nanoseconds next_write_{0};
    WarnOnce warn_;
};

}  // namespace deft::scheduler
