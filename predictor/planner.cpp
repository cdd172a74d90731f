#include "predictor/planner.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "predictor/point_spacer.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr Spacing every(nanoseconds time) {
    return {0, time};
}

constexpr std::array candidates{every(10us),  every(25us),   every(50us),  every(70us),  every(100us),
                                every(140us), every(200us),  every(280us), every(400us), every(560us),
                                every(800us), every(1200us), every(2ms),   every(4ms),   every(10ms)};

// Own delay counts for at most this much of a request. A job that takes a minute would otherwise buy a
// little time with very long waits for the urgent ones.
constexpr nanoseconds longest_request = 100ms;

// While no rival is asking for the GPU, points may slow a process by at most this factor.
constexpr double slowest_beside_idle = 1.012;

// A wait that is within a rival's deadline still counts a little: a millisecond as much as 0.4% of own speed.
constexpr nanoseconds wait_worth_all = 250ms;

/// Each named priority outweighs the one below it four times: low 4, normal 16, high 64.
double weight(int priority) {
    return std::exp2(priority / 12.5);
}

bool is_idle(const Rival& rival) {
    return rival.traffic.rate_hz <= 0 && !rival.traffic.deadline;
}

struct Score {
    double misses = 0;
    double delay = 0;
    nanoseconds latency{0};
};

Score score(const Workload& workload, const Situation& situation, const Spacing& spacing, double own_part) {
    const PointPolicy policy{situation.kind, spacing, situation.costs};
    const Timeline timeline(workload, &policy);
    const double own_delay =
        weight(situation.priority) * own_part * static_cast<double>(timeline.latency().count());
    Score result{0, own_delay, timeline.latency()};
    if (situation.deadline) {
        result.misses = chance_of_own_miss(timeline.latency(), *situation.deadline, situation.rivals);
    }
    for (const auto& [priority, traffic] : situation.rivals) {
        // A rival whose deadline is out of reach, or not yet measurable, is served as well as one without.
        if (traffic.deadline && traffic.latency > 0ns && traffic.slack() > 0ns) {
            const auto allowed = std::chrono::duration_cast<nanoseconds>(traffic.slack() * traffic.trust);
            result.misses += timeline.chance_of_wait_over(allowed, traffic.latency);
            // Its wait counts whole here, since further requests may queue up behind it.
            result.delay +=
                own_delay * (std::chrono::duration<double>(timeline.mean_wait(1s)) / wait_worth_all);
        } else {
            result.delay +=
                weight(priority) * static_cast<double>(timeline.mean_wait(traffic.latency).count());
        }
    }
    return result;
}

}  // namespace

std::optional<nanoseconds> deadline_for(const Workload& workload, const Deadline& slo) {
    if (slo.factor > 0) {
        return std::chrono::duration_cast<nanoseconds>(Timeline(workload, nullptr).latency() * slo.factor);
    }
    return slo.time > 0ns ? std::optional(slo.time) : std::nullopt;
}

std::span<const Spacing> candidate_spacings() {
    return candidates;
}

Spacing choose_spacing(const Workload& workload, const Situation& situation) {
    const nanoseconds unhindered = Timeline(workload, nullptr).latency();
    const double own_part =
        std::chrono::duration<double>(longest_request) / std::max(unhindered, longest_request);
    std::array<Score, candidates.size()> scores;
    double fewest_misses = INFINITY;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
        scores[i] = score(workload, situation, candidates[i], own_part);
        fewest_misses = std::min(fewest_misses, scores[i].misses);
    }
    // The model cannot tell smaller differences apart, and throughput is not given up for them.
    const double acceptable = fewest_misses * 1.03 + 0.001;
    // The widest spacing's cost is that of the point after each wait, which no choice avoids.
    const bool all_idle = std::all_of(situation.rivals.begin(), situation.rivals.end(), is_idle);
    const auto affordable = [&](const Score& candidate) {
        return !all_idle ||
               candidate.latency <= scores.back().latency + unhindered * (slowest_beside_idle - 1);
    };
    const auto delay = [&](const Score& candidate) {
        return candidate.misses <= acceptable && affordable(candidate) ? candidate.delay : INFINITY;
    };
    const double least_delay = delay(std::ranges::min(scores, {}, delay));
    // Of those that are as good, the nearest to the default, which suits whatever the process does next.
    const auto distance = [&](std::size_t index) {
        const double ratio = std::chrono::duration<double>(candidates[index].time) / default_spacing;
        return delay(scores[index]) <= least_delay * 1.0002 ? std::abs(std::log(ratio)) : INFINITY;
    };
    return candidates[std::ranges::min(std::views::iota(std::size_t{0}, candidates.size()), {}, distance)];
}

Prediction predict(const Workload& workload, const Situation& situation, const Spacing& spacing) {
    const PointPolicy policy{situation.kind, spacing, situation.costs};
    const Timeline timeline(workload, &policy);
    const Traffic first = situation.rivals.empty() ? Traffic{} : situation.rivals.front().traffic;

    Prediction result;
    result.spacing = spacing;
    result.points = timeline.points_per_request();
    result.latency = timeline.latency();
    result.shared_latency = shared_latency(workload, policy, situation.rivals);
    result.mean_delay = first.switch_cost + timeline.mean_wait(first.latency);
    result.p50_delay = first.switch_cost + timeline.wait_quantile(0.5, first.latency);
    result.p99_delay = first.switch_cost + timeline.wait_quantile(0.99, first.latency);
    result.longest_run = timeline.wait_quantile(0.995, 1s);  // So long a request that no slice cuts the run.
    for (const auto& [priority, traffic] : situation.rivals) {
        if (traffic.deadline) {
            result.rival_misses =
                std::max(result.rival_misses, timeline.chance_of_wait_over(traffic.slack(), traffic.latency));
        }
    }
    if (situation.deadline) {
        result.own_misses = chance_of_own_miss(result.latency, *situation.deadline, situation.rivals);
    }
    return result;
}

std::optional<Obstacle> find_obstacle(const Workload& workload, const Situation& situation) {
    const PointPolicy policy{situation.kind, candidates.front(), situation.costs};
    const Timeline timeline(workload, &policy);
    const auto runs = timeline.runs();
    std::optional<Obstacle> worst;
    for (std::size_t index = 0; index < situation.rivals.size(); ++index) {
        const Traffic& traffic = situation.rivals[index].traffic;
        if (runs.empty() || !traffic.deadline || traffic.latency <= 0ns || traffic.slack() <= 0ns) {
            continue;
        }
        const double misses = timeline.chance_of_wait_over(traffic.slack(), traffic.latency);
        if (misses > (worst ? worst->misses : 0.01)) {
            const auto longest = std::max_element(
                runs.begin(), runs.end(), [](const auto& a, const auto& b) { return a.length < b.length; });
            worst = Obstacle{index, misses, longest->longest_launch};
        }
    }
    return worst;
}

}  // namespace deft::predictor
