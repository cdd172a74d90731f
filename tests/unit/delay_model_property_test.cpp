// The delay model and the planner against a brute-force simulation, on seeded random workloads.
#include <algorithm>
#include <array>
#include <numeric>

#include "predictor/planner.hpp"
#include "tests/unit/brute_force.hpp"
#include "tests/unit/catch.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

enum class Bound : std::uint8_t { cpu, gpu, both };

/// Mostly short kernels and a few long ones, as in a vision model, with some waits and graphs.
Workload random_workload(Bound bound, Dice& dice) {
    Workload workload;
    workload.requests = 2;
    const auto per_request = static_cast<int>(dice.between(50, 150));
    const double host_us = bound == Bound::gpu ? dice.between(3, 8) : dice.between(15, 40);
    for (int i = 0; i < 2 * per_request; ++i) {
        const bool heavy = bound == Bound::gpu || (bound == Bound::both && i % 50 < 15);
        const double longest_us = heavy ? (dice.between(0, 1) < 0.03 ? 4000 : 200) : 15;
        workload.launches.push_back({.gpu_time = from_us(dice.log_between(longest_us / 10, longest_us)),
                                     .host_time = from_us(host_us * dice.between(0.5, 1.5)),
                                     .after_wait = i % per_request == 0 || dice.between(0, 1) < 0.01,
                                     .graph = dice.between(0, 1) < 0.01});
    }
    return workload;
}

PointCosts random_costs(Dice& dice) {
    return {from_us(dice.between(1.5, 3)), from_us(dice.between(3, 6)), from_us(dice.between(6, 20))};
}

Spacing random_spacing(bool by_count, Dice& dice) {
    return by_count ? Spacing{static_cast<std::uint32_t>(dice.log_between(1, 100)), 0ns}
                    : Spacing{0, from_us(dice.log_between(10, 10'000))};
}

/// Every combination of bottleneck, kind of point and kind of spacing comes up in twelve seeds.
struct Scene {
    explicit Scene(unsigned seed)
        : dice(seed),
          workload(random_workload(static_cast<Bound>(seed % 3), dice)),
          policy{static_cast<PointKind>(seed / 3 % 2), random_spacing(seed / 6 % 2 == 0, dice),
                 random_costs(dice)},
          request(from_us(dice.log_between(200, 8000))) {}

    Dice dice;
    Workload workload;
    PointPolicy policy;
    nanoseconds request;
};

double mean(const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double part_over(const std::vector<double>& sorted, double limit) {
    const auto over = sorted.end() - std::upper_bound(sorted.begin(), sorted.end(), limit);
    return static_cast<double>(over) / static_cast<double>(sorted.size());
}

std::vector<nanoseconds> poisson_arrivals(double rate_hz, nanoseconds span, Dice& dice) {
    std::vector<nanoseconds> arrivals{from_us(dice.exponential(1e6 / rate_hz))};
    while (arrivals.back() < span) {
        arrivals.push_back(arrivals.back() + from_us(dice.exponential(1e6 / rate_hz)));
    }
    return arrivals;
}

TEST_CASE("The model's latency, points and queue depth are the simulation's") {
    const unsigned seed = GENERATE(range(0U, 120U));
    CAPTURE(seed);
    const Scene scene(seed);
    for (const PointPolicy* policy : std::array<const PointPolicy*, 2>{&scene.policy, nullptr}) {
        const Timeline model(scene.workload, policy);
        const auto outcome = brute_force::run(scene.workload, policy);
        CHECK(in_us(model.latency()) == Approx(in_us(outcome.total) / 2).epsilon(0.001));
        CHECK(model.points_per_request() * 2 == static_cast<double>(outcome.points));
        CHECK(model.peak_queue_depth() == outcome.peak_queue_depth);
    }
}

TEST_CASE("The model's distribution of waits is the simulation's, if the host runs on") {
    const unsigned seed = GENERATE(range(0U, 60U));
    CAPTURE(seed);
    Scene scene(seed);
    const Timeline model(scene.workload, &scene.policy);
    const auto waits = brute_force::sample_waits(brute_force::run(scene.workload, &scene.policy),
                                                 scene.request, 10'000, scene.dice, false);

    // The tolerances are about four standard errors of the sample.
    CHECK(in_us(model.mean_wait(scene.request)) == Approx(mean(waits)).epsilon(0.04).margin(0.1));
    for (const double part : {0.0, 0.1, 0.3, 0.6, 0.9, 1.2}) {
        const double limit = part * waits.back();
        CAPTURE(limit);
        CHECK(model.chance_of_wait_over(from_us(limit), scene.request) ==
              Approx(part_over(waits, limit)).margin(0.02));
    }
    for (const double fraction : {0.5, 0.9, 0.99}) {
        const double quantile = in_us(model.wait_quantile(fraction, scene.request));
        const double error = 4 * std::sqrt(fraction * (1 - fraction) / static_cast<double>(waits.size()));
        CAPTURE(fraction, quantile);
        CHECK(part_over(waits, quantile + 0.5) <= 1 - fraction + error);
        CHECK(part_over(waits, quantile - 0.5) >= 1 - fraction - error);
    }
}

TEST_CASE("The latency beside a rival is within 5% of the simulation's if GPU-bound, and otherwise 15%") {
    const unsigned seed = GENERATE(range(0U, 36U));
    Scene scene(seed);
    const double busy = scene.dice.between(0.05, 0.3);
    const nanoseconds length = from_us(scene.dice.between(500, 3000));
    const Rival rival = make_rival(75, length, busy * 1e6 / in_us(length + 2 * Traffic{}.switch_cost));
    CAPTURE(seed, busy, length.count());

    const nanoseconds predicted = shared_latency(scene.workload, scene.policy, {&rival, 1});
    constexpr int rounds = 100;
    const auto arrivals = poisson_arrivals(rival.traffic.rate_hz, predicted * 4 * rounds, scene.dice);
    const auto outcome = brute_force::run(scene.workload, &scene.policy, rounds, rival.traffic, arrivals);
    const double tolerance = static_cast<Bound>(seed % 3) == Bound::gpu ? 0.05 : 0.15;
    CHECK(in_us(predicted) == Approx(in_us(outcome.total) / (2 * rounds)).epsilon(tolerance));
}

/// What the simulation makes of one spacing.
struct Trial {
    double added_us;  ///< To the process's own request.
    std::vector<double> waits;
};

Trial simulate(const Scene& scene, const Spacing& spacing) {
    const PointPolicy policy{scene.policy.kind, spacing, scene.policy.costs};
    const auto outcome = brute_force::run(scene.workload, &policy);
    Dice same_for_all(1);
    return {in_us(outcome.total - brute_force::run(scene.workload, nullptr).total) / 2,
            brute_force::sample_waits(outcome, scene.request, 1500, same_for_all,
                                      policy.kind == PointKind::sync)};
}

/// Counts, and times that the planner does not know.
std::vector<Trial> search(const Scene& scene) {
    std::vector<Trial> trials;
    for (const std::uint32_t kernels : {1U, 2U, 4U, 8U, 20U, 100U}) {
        trials.push_back(simulate(scene, {kernels, 0ns}));
    }
    for (nanoseconds time = 8us; time < 12ms; time = time * 3 / 2) {
        trials.push_back(simulate(scene, {0, time}));
    }
    return trials;
}

// Sync mode also stops the host between points, which the model leaves out.
TEST_CASE("In sync mode the model errs on the safe side of the mean wait, by less than a factor of two") {
    const unsigned seed = GENERATE(range(0U, 60U));
    CAPTURE(seed);
    Scene scene(seed);
    scene.policy.kind = PointKind::sync;
    const double predicted = in_us(Timeline(scene.workload, &scene.policy).mean_wait(scene.request));
    const double simulated = mean(simulate(scene, scene.policy.spacing).waits);
    CHECK(predicted >= simulated * 0.92 - 0.2);
    CHECK(predicted <= simulated * 2 + 0.2);
}

TEST_CASE("The chosen spacing adds within 10% of the least weighted delay that a search finds") {
    const unsigned seed = GENERATE(range(0U, 18U));
    Scene scene(seed);
    const auto priority = static_cast<int>(scene.dice.between(30, 100));
    CAPTURE(seed, priority);
    const auto cost = [&](const Trial& trial) {
        return trial.added_us + std::exp2((priority - 25) / 12.5) * mean(trial.waits);
    };
    double least = INFINITY;
    for (const Trial& trial : search(scene)) {
        least = std::min(least, cost(trial));
    }
    const Situation situation{
        25, {}, scene.policy.kind, scene.policy.costs, {make_rival(priority, scene.request)}};
    CHECK(cost(simulate(scene, choose_spacing(scene.workload, situation))) <= least * 1.1);
}

TEST_CASE("Under a deadline, no spacing that a search finds has clearly fewer misses") {
    const unsigned seed = GENERATE(range(0U, 18U));
    Scene scene(seed);
    const nanoseconds slack = from_us(scene.dice.log_between(100, 2000));
    CAPTURE(seed, slack.count());
    const Rival rival = make_rival(75, scene.request, 30, scene.request + Traffic{}.switch_cost + slack);
    const Situation situation{25, {}, scene.policy.kind, scene.policy.costs, {rival}};
    const Trial chosen = simulate(scene, choose_spacing(scene.workload, situation));
    for (const Trial& trial : search(scene)) {
        CHECK(part_over(chosen.waits, in_us(slack)) <= part_over(trial.waits, in_us(slack)) * 1.05 + 0.01);
    }
}

}  // namespace
}  // namespace deft::predictor
