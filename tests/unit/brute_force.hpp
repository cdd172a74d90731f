// An event-driven host and GPU, as a check on the delay model. It shares only the placing of points with it.
#pragma once

#include <chrono>
#include <vector>

#include "predictor/delay_model.hpp"
#include "tests/unit/workloads.hpp"

namespace deft::predictor::brute_force {

/// A kernel's time on the GPU.
struct Execution {
    std::chrono::nanoseconds submitted{0};
    std::chrono::nanoseconds start{0};
    std::chrono::nanoseconds end{0};
};

struct Outcome {
    std::chrono::nanoseconds total{0};
    std::vector<Execution> executions;
    std::size_t points = 0;
    std::size_t peak_queue_depth = 0;
};

/// Runs the workload `rounds` times over. A request of `rival` arrives at each of `arrivals` (sorted), and
/// has the GPU from the moment that the workload stops. A null policy places no points.
Outcome run(const Workload& workload, const PointPolicy* policy, std::size_t rounds = 1,
            const Traffic& rival = {}, const std::vector<std::chrono::nanoseconds>& arrivals = {});

/// The waits, in microseconds and sorted, of requests that arrive at random moments of an undisturbed run,
/// and at random phases of the driver's time slice. If `host_stops`, nothing more is submitted once one has
/// come.
std::vector<double> sample_waits(const Outcome& outcome, std::chrono::nanoseconds request,
                                 std::size_t samples, Dice& dice, bool host_stops);

}  // namespace deft::predictor::brute_force
