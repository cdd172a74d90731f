#include <cmath>

#include "cli/common/failure.hpp"
#include "cli/compare/comparison.hpp"
#include "tests/unit/catch.hpp"

namespace deft::cli::compare {
namespace {

using namespace std::chrono_literals;

/// For the scenarios in their order: alone, time-sliced, Deft, closer points, other deadlines.
using ByScenario = std::array<double, most_scenarios>;

struct Planted {
    ByScenario milliseconds{};
    ByScenario throughput{1, 0.8, 0.7, 0.6, 0.7};
    Deadline slo{};
    double scatter = 0.01;  ///< The five rounds are 2, 1 and 0 times this part faster and slower.
    double gpu_share = 1;
    double longest_run = 0.0002;
    ByScenario requests{100, 100, 100, 100, 100};  ///< In a window.
    ByScenario bursts{1, 1, 1, 1, 1};              ///< In a request.
};

Comparison judged(const Planted& planted) {
    Comparison comparison;
    comparison.programs = {{.urgent = true, .command = "python serve.py", .priority = 75, .slo = planted.slo},
                           {.command = "python train.py", .priority = 25}};
    name_programs(comparison.programs);
    comparison.results.resize(2);
    comparison.results[1].longest_run = planted.longest_run;
    comparison.scenarios = plan_scenarios(comparison.programs, {{.latency = 2ms}, {400us, 300us}}, {});
    for (std::size_t& round = comparison.rounds; round < 5; ++round) {
        const double drift = 1 + planted.scatter * (static_cast<double>(round) - 2);
        for (std::size_t scenario = 0; scenario < most_scenarios; ++scenario) {
            const double length = planted.milliseconds.at(scenario) * drift / 1e3;
            const std::vector<Request> requests(
                static_cast<std::size_t>(planted.requests.at(scenario)),
                {0, length, length * planted.gpu_share, planted.bursts.at(scenario)});
            comparison.windows.push_back({0, scenario, round, 0, 1, 100, requests});
            comparison.windows.push_back(
                {1, scenario, round, 0, 1, 500 * planted.throughput.at(scenario) * drift});
        }
    }
    work_out_figures(comparison);
    judge(comparison);
    return comparison;
}

std::string recommended(const Planted& planted) {
    const Comparison comparison = judged(planted);
    const auto scenario = comparison.verdict.scenario;
    return scenario ? comparison.scenarios[*scenario].id : comparison.verdict.reason;
}

TEST_CASE("compare takes its margins from how much the rounds differ") {
    const Comparison comparison = judged({.milliseconds = {2, 10, 3, 3, 3}, .slo = {0ns, 2}});
    const Figures& sliced = comparison.results[0].figures[time_sliced];
    CHECK(sliced.p50.value == Approx(0.010));
    CHECK(sliced.p50.margin == Approx(2.78 * 0.0001 * std::sqrt(10.0 / 20)));
    CHECK(sliced.p99.value == Approx(0.0102));
    CHECK(comparison.results[0].deadline == Approx(0.004));
    CHECK(sliced.misses.value == 1);
    CHECK(comparison.results[0].figures[first_deft].misses.margin == Approx(3.0 / 500));
    CHECK(comparison.results[1].figures[first_deft].throughput.value == Approx(0.7));
}

TEST_CASE("compare finds the rate of a job whose launches come in a few lumps") {
    for (const int phase : {0, 7, 13, 24}) {
        std::vector<Sample> samples;
        for (int poll = 0; poll <= 115; ++poll) {  // 4.6 steps of 1,000 launches and 0.5 s.
            samples.push_back({1e6 + poll * 0.02, 1000 * std::floor((poll + phase) / 25.0)});
        }
        CHECK(launch_rate(samples) == Approx(2000).epsilon(0.05));
    }
}

TEST_CASE("compare recommends the simplest settings that nothing clearly beats") {
    CHECK(recommended({.milliseconds = {2, 10, 3, 2.9, 3}}) == "deft");
    CHECK(recommended({.milliseconds = {2, 10, 3, 2.2, 3}}) == "deft-closer");
    CHECK(recommended({.milliseconds = {2, 10, 3, 2.2, 2.2}, .slo = {4ms}}) == "deft");
    CHECK(recommended({.milliseconds = {2, 10, 5, 5, 3}, .slo = {4ms}}) == "deft-no-deadlines");
    CHECK(recommended({.milliseconds = {2, 10, 3, 3, 3}, .throughput = {1, 0.8, 0.6, 0.6, 0.7}}) ==
          "deft-deadlines");
    CHECK(recommended({.milliseconds = {2, 10, 3, 3, 4}, .throughput = {1, 0.8, 0.6, 0.6, 0.7}}) == "deft");
}

TEST_CASE("compare says why Deft does not help") {
    CHECK(recommended({.milliseconds = {2, 2.1, 2, 2, 2}}) == "no_contention");
    CHECK(recommended({.milliseconds = {2, 2.1, 2, 2, 2}, .gpu_share = 0.2}) == "host_bound");
    CHECK(recommended({.milliseconds = {2, 4, 4, 4, 4}, .gpu_share = 0.2}) == "host_bound");
    CHECK(recommended({.milliseconds = {2, 10, 3, 3, 3}, .slo = {20ms}}) == "deadlines_met");
    CHECK(recommended({.milliseconds = {2, 4, 4, 4, 4}, .longest_run = 0.03}) == "long_kernel");
    CHECK(recommended({.milliseconds = {2, 4, 4, 4, 4}}) == "no_gain");
    CHECK(recommended({.milliseconds = {2, 4, 3, 3, 3}, .scatter = 0.3}) == "noise");
    CHECK_THROWS_AS(judged({.milliseconds = {2, 4, 4, 4, 4}, .throughput = {}}), Failure);
}

TEST_CASE("compare gives no verdict if one row's requests are another row's stages") {
    const auto with = [](ByScenario requests, ByScenario bursts) {
        return recommended({.milliseconds = {22, 44, 23, 23, 23}, .requests = requests, .bursts = bursts});
    };
    CHECK(with({100, 200, 100, 100, 100}, {2, 1, 2, 2, 2}) == "unclear_requests");
    CHECK(with({100, 100, 200, 100, 100}, {2, 2, 1, 2, 2}) == "unclear_requests");
    CHECK(with({200, 100, 200, 200, 200}, {1, 2, 1, 1, 1}) == "unclear_requests");
    CHECK(with({100, 100, 100, 100, 100}, {2, 1, 2, 2, 2}) == "deft");  // Two bursts have run into one.
    CHECK(with({100, 50, 100, 100, 100}, {1, 1, 1, 1, 1}) == "deft");   // Two requests have.
}

TEST_CASE("compare names a program after its script or its last command") {
    std::vector<Program> programs{{.command = "A=1 python3 -u src/serve.py --config x.py"},
                                  {.command = "cd /srv && exec ./serve --port 80 | tee log"},
                                  {.command = "python serve.py"}};
    name_programs(programs);
    CHECK(programs[0].name == "serve.py");
    CHECK(programs[1].name == "serve");
    CHECK(programs[2].name == "serve.py (2)");
}

TEST_CASE("compare prints the commands of the scenario that it recommends") {
    const Comparison comparison = judged({.milliseconds = {2, 10, 3, 2.2, 3}});
    CHECK(comparison_text(comparison)
              .ends_with("  deft run --priority high -- python serve.py\n"
                         "  deft run --priority low --sync-every 100us -- python train.py\n"));
    CHECK(comparison.scenarios.back().commands[0] ==
          "deft run --priority high --slo 4.6ms -- python serve.py");

    // What the environment would change is spelled out.
    Options defaults;
    defaults.mode = Mode::observe;
    defaults.spacing.kernels = 4;
    const std::vector<Program> programs{
        {.command = "A=1 run 'it'", .name = "a\x1b'b", .named = true, .priority = 30}};
    CHECK(
        plan_scenarios(programs, {{}}, defaults)[first_deft].commands[0] ==
        R"(deft run --priority 30 --sync-every auto --mode auto --name $'a\x1b\'b' -- sh -c 'A=1 run '\''it'\''')");
}

}  // namespace
}  // namespace deft::cli::compare
