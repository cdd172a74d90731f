#include "predictor/planner.hpp"

#include <algorithm>

#include "tests/unit/catch.hpp"
#include "tests/unit/workloads.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;

Situation beside(std::vector<Rival> rivals, PointKind kind = PointKind::gate) {
    return {25, {}, kind, {}, std::move(rivals)};
}

Workload short_kernels() {
    return equal_kernels(1000, 20us);
}

double chosen_us(const Situation& situation, const Workload& workload = short_kernels()) {
    return in_us(choose_spacing(workload, situation).time);
}

Workload with_long_kernel(std::size_t index) {
    Workload workload = equal_kernels(100, 20us);
    workload.launches[index].gpu_time = 3ms;
    return workload;
}

TEST_CASE("The candidate spacings are times, shortest first") {
    CHECK(std::ranges::is_sorted(candidate_spacings(), {}, &Spacing::time));
    CHECK(std::ranges::all_of(candidate_spacings(), [](const Spacing& each) { return each.kernels == 0; }));
}

TEST_CASE("Beside a rival that sends nothing, points cost at most about one percent") {
    const Workload workload = equal_kernels(100, 20us);
    Rival rival = make_rival(75, 2ms);
    const auto slowdown = [&] {
        const Situation situation = beside({rival});
        return in_us(predict(workload, situation, choose_spacing(workload, situation)).latency) /
               in_us(Timeline(workload, nullptr).latency());
    };
    CHECK(slowdown() > 1.03);
    rival.traffic.rate_hz = 0;
    CHECK(slowdown() < 1.015);
}

TEST_CASE("More urgent or more numerous rivals, and cheaper points, give a shorter spacing") {
    const Rival rival = make_rival(50, 2ms);
    const double usual = chosen_us(beside({rival}));
    CHECK(chosen_us(beside({make_rival(100, 2ms)})) < usual);
    CHECK(chosen_us(beside({rival, rival, rival, rival})) < usual);
    CHECK(chosen_us(beside({rival}, PointKind::sync)) > usual);
    CHECK(chosen_us(beside({})) == in_us(candidate_spacings().back().time));
}

TEST_CASE("A looser deadline gives a longer spacing, which still meets it") {
    const auto kind = GENERATE(PointKind::gate, PointKind::sync);
    double previous_us = 0;
    for (const auto deadline : {2250us, 2600us, 3500us, 50'000us}) {
        const Situation situation = beside({make_rival(75, 2ms, 30, deadline)}, kind);
        const Spacing spacing = choose_spacing(short_kernels(), situation);
        CHECK(in_us(spacing.time) >= previous_us);
        CHECK(predict(short_kernels(), situation, spacing).rival_misses < 0.002);
        previous_us = in_us(spacing.time);
    }
    CHECK(previous_us > chosen_us(beside({make_rival(75, 2ms, 30, 2250us)}, kind)));
    CHECK(previous_us > chosen_us(beside({make_rival(75, 2ms)}, kind)));
    // Wider ones gain next to nothing, and a queue of requests would pay for them.
    CHECK(previous_us <= 2000);
}

TEST_CASE("The tightest of several deadlines decides, and lost trust tightens it") {
    Rival tight = make_rival(60, 2ms, 30, 2600us);
    const double alone = chosen_us(beside({tight}));
    CHECK(chosen_us(beside({make_rival(90, 2ms, 30, 1s), tight})) == alone);
    tight.traffic.trust = 0.25;
    CHECK(chosen_us(beside({tight})) < alone);
}

TEST_CASE("A rival whose deadline is out of reach is served as one without") {
    CHECK(chosen_us(beside({make_rival(75, 2ms, 30, 1ms)})) == chosen_us(beside({make_rival(75, 2ms)})));
}

TEST_CASE("A process's own deadline lengthens its spacing only when it is tight") {
    Situation situation = beside({make_rival(100, 200us, 30)}, PointKind::sync);
    const Spacing carefree = choose_spacing(short_kernels(), situation);
    situation.deadline = 1s;
    CHECK(choose_spacing(short_kernels(), situation) == carefree);
    situation.deadline = 21ms;
    CHECK(predict(short_kernels(), situation, carefree).own_misses > 0.5);
    CHECK(predict(short_kernels(), situation, choose_spacing(short_kernels(), situation)).own_misses < 0.1);
}

TEST_CASE("A very long request buys no longer a spacing than one of 100 ms") {
    const Situation situation = beside({make_rival(75, 2ms)});
    CHECK(chosen_us(situation, equal_kernels(20'000, 50us)) ==
          chosen_us(situation, equal_kernels(2000, 50us)));
}

TEST_CASE("A prediction adds the switch to the wait, and the time held to the latency") {
    Rival rival = make_rival(75, 3700us, 50);  // With both switches, a fifth of the time.
    const Prediction result = predict(short_kernels(), beside({rival}), {20, 0ns});
    CHECK(result.points == 50);
    CHECK(in_us(result.latency) == Approx(20'000 + 50 * 2.7).epsilon(0.001));
    CHECK(in_us(result.shared_latency) == Approx(in_us(result.latency) / 0.8).epsilon(0.005));
    CHECK(in_us(result.mean_delay) == Approx(150 + 200).epsilon(0.02));
    CHECK(in_us(result.p50_delay) == Approx(150 + 200).epsilon(0.02));
    CHECK(in_us(result.p99_delay) == Approx(150 + 396).epsilon(0.02));
    CHECK(in_us(result.longest_run) == Approx(400).epsilon(0.02));
}

TEST_CASE("The obstacle is the long kernel, for the rival that it hurts most") {
    const auto obstacle = find_obstacle(
        with_long_kernel(37),
        beside({make_rival(75, 1ms), make_rival(75, 1ms, 30, 2500us), make_rival(75, 1ms, 30, 1300us)}));
    REQUIRE(obstacle);
    const Obstacle found = obstacle.value_or(Obstacle{});
    CHECK(found.launch == 37);
    CHECK(found.rival == 2);
    CHECK(found.misses == Approx(0.5).margin(0.1));
}

TEST_CASE("There is no obstacle to a deadline that can be met, or that is missed anyway") {
    const auto obstructs = [](const Workload& workload, const Rival& rival) {
        return find_obstacle(workload, beside({rival})).has_value();
    };
    CHECK_FALSE(obstructs(short_kernels(), make_rival(75, 1ms, 30, 1300us)));
    CHECK_FALSE(obstructs(with_long_kernel(0), make_rival(75, 1ms, 30, 5ms)));
    CHECK_FALSE(obstructs(with_long_kernel(0), make_rival(75, 1ms, 30, 900us)));
    CHECK_FALSE(obstructs(with_long_kernel(0), make_rival(75, 0ms, 30, 900us)));
    CHECK_FALSE(obstructs({}, make_rival(75, 1ms, 30, 1100us)));
}

}  // namespace
}  // namespace deft::predictor
