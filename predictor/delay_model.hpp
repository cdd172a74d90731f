// The delay model: what a spacing costs its own process, and the wait it leaves for more urgent ones.
// docs/predictor.md explains it.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <vector>

#include "predictor/workload.hpp"
#include "support/quantities.hpp"

namespace deft::predictor {

struct PointPolicy {
    PointKind kind = PointKind::gate;
    Spacing spacing;
    PointCosts costs;
};

/// Evenly spaced times in which a process is held, in nanoseconds. By default there are none.
struct Holds {
    double free_time = 1e18;  ///< Between two holds.
    double length = 0;
    double phase = 0;  ///< How much of the first free time has gone by at time 0.

    /// When `work` is done that could start at `start`.
    [[nodiscard]] double finish(double start, double work) const;
};

/// A workload played through on one host thread and one GPU queue.
class Timeline {
public:
    /// GPU work that cannot be stopped: it runs from a point or an idle GPU to the next of either.
    struct Run {
        std::chrono::nanoseconds length{0};
        std::size_t longest_launch = 0;  ///< An index into Workload::launches.
    };

    /// A null policy places no points.
    Timeline(const Workload& workload, const PointPolicy* policy, const Holds& holds = {});

    /// The mean for one request.
    [[nodiscard]] std::chrono::nanoseconds latency() const { return total_ / requests_; }
    [[nodiscard]] double points_per_request() const { return static_cast<double>(points_) / requests_; }
    [[nodiscard]] std::size_t peak_queue_depth() const { return peak_queue_depth_; }
    [[nodiscard]] std::span<const Run> runs() const { return runs_; }

    // The wait of a request that arrives at a random moment, until this process is off the GPU. The switch
    // comes on top. `request` is that request's own length: past one time slice, this process gets another.
    [[nodiscard]] std::chrono::nanoseconds mean_wait(std::chrono::nanoseconds request) const;
    [[nodiscard]] double chance_of_wait_over(std::chrono::nanoseconds limit,
                                             std::chrono::nanoseconds request) const;
    [[nodiscard]] std::chrono::nanoseconds wait_quantile(double fraction,
                                                         std::chrono::nanoseconds request) const;

private:
    std::vector<Run> runs_;
    std::chrono::nanoseconds total_{0};
    std::size_t points_ = 0;
    std::size_t peak_queue_depth_ = 0;
    std::uint32_t requests_;
};

/// A request's mean latency beside these rivals, with the time that it is held.
std::chrono::nanoseconds shared_latency(const Workload& workload, const PointPolicy& policy,
                                        std::span<const Rival> rivals);

/// The chance that a request which takes `latency` unheld is held past `deadline`, with random arrivals.
double chance_of_own_miss(std::chrono::nanoseconds latency, std::chrono::nanoseconds deadline,
                          std::span<const Rival> rivals);

}  // namespace deft::predictor
