#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

#include "interpose/scheduling/activity.hpp"
#include "interpose/tracing/lane.hpp"
#include "shm/table/membership.hpp"
#include "support/file.hpp"

namespace deft::tracing {

/// One GPU's part of DEFT_TRACE. Its thread reads logs that are kept anyway, so a launch costs no more.
class Tracer {
public:
    Tracer(const shm::Membership& membership, const scheduling::Activity& activity, const std::string& path,
           int device);

    void start();

    /// Writes the rest, at exit.
    void finish();

private:
    void collect_holds();
    void collect_bursts(bool last);
    void show_current_hold();
    void write();

    const shm::Membership& membership_;
    const scheduling::Activity& activity_;

    std::timed_mutex mutex_;  ///< Between the thread and finish(), for all below.
    SharedLog file_;
    std::uint32_t process_;
    Lane bursts_;
    Lane holds_;
    std::string labels_;
    std::string unwritten_;
    std::uint64_t bursts_seen_ = 0;
    shm::HoldLog::Holds holds_seen_;
    std::uint32_t hold_count_seen_;
    bool warned_ = false;
    bool finished_ = false;
};

}  // namespace deft::tracing
