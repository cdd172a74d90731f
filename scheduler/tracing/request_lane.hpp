#pragma once

#include <cstdint>
#include <string>

#include "scheduler/tracing/lane.hpp"
#include "scheduler/work_tracker.hpp"

namespace deft::scheduler {

/// Shows the requests that the lane of bursts does not explain: those of several bursts, and those that
/// missed their deadline.
class RequestLane {
public:
    RequestLane(const shm::Membership& membership, std::uint32_t process, int device)
        : membership_(membership),
          device_(device),
          lane_(process, static_cast<std::uint32_t>(501 + device), "request") {}

    /// Adds the new ones to `out`. Before the first, it adds the lane's label to both.
    void collect(const WorkTracker::Log& log, std::string& out, std::string& labels);

private:
    [[nodiscard]] std::string details_of_miss(const predictor::Request& request) const;

    const shm::Membership& membership_;
    int device_;
    Lane lane_;
    std::uint64_t seen_ = 0;
    bool labelled_ = false;
};

}  // namespace deft::scheduler
