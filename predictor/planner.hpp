// The choice of a spacing.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "predictor/delay_model.hpp"

namespace deft::predictor {

/// One process and those that preempt it.
struct Situation {
    int priority = 0;
    std::optional<std::chrono::nanoseconds> deadline;  ///< Its own, for one request.
    PointKind kind = PointKind::gate;
    PointCosts costs;
    std::vector<Rival> rivals;
};

/// What a spacing would bring. Preemption delays include the switch, and are the first rival's; without a
/// rival, they are those of a very short request.
struct Prediction {
    Spacing spacing;
    double points = 0;                           ///< In a request.
    std::chrono::nanoseconds latency{0};         ///< Of its own request, if never held.
    std::chrono::nanoseconds shared_latency{0};  ///< With the time that it is held.
    std::chrono::nanoseconds mean_delay{0};
    std::chrono::nanoseconds p50_delay{0};
    std::chrono::nanoseconds p99_delay{0};
    std::chrono::nanoseconds longest_run{0};  ///< Leaving out the rarest half percent of arrivals.
    double rival_misses = 0;                  ///< The largest chance that a rival misses its deadline.
    double own_misses = 0;
};

/// A rival's deadline that no spacing meets.
struct Obstacle {
    std::size_t rival = 0;
    double misses = 0;       ///< The least chance of a miss.
    std::size_t launch = 0;  ///< The one most in the way: an index into Workload::launches.
};

/// A process's own deadline as a time. A factor counts from the workload's latency without points.
std::optional<std::chrono::nanoseconds> deadline_for(const Workload& workload, const Deadline& slo);

/// The spacings that choose_spacing() weighs, shortest first.
std::span<const Spacing> candidate_spacings();

/// Whether a process may hold another: by priority, or among equals by its deadline.
constexpr bool preempts(int priority, int other_priority, bool has_deadline) {
    return priority > other_priority || (priority == other_priority && has_deadline);
}

/// The fewest deadline misses. Among those, the least inference delay, weighted by priority, of this process
/// and of the rivals; that of a rival with a deadline counts for very little. Beside
/// rivals that are all idle, only spacings that cost next to nothing count.
Spacing choose_spacing(const Workload& workload, const Situation& situation);

Prediction predict(const Workload& workload, const Situation& situation, const Spacing& spacing);

/// Empty if every deadline can be met 99 times in 100, or is too short for the switch alone.
std::optional<Obstacle> find_obstacle(const Workload& workload, const Situation& situation);

}  // namespace deft::predictor
