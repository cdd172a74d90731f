#include "cli/status/format.hpp"

#include <nlohmann/json.hpp>

#include "tests/unit/catch.hpp"

namespace deft::cli {
namespace {

using namespace std::chrono_literals;

Survey two_processes() {
    Process server{{}, {123, 1000}, "ada"};
    server.member.pid = 1;
    server.member.version = "0.2.0";
    server.member.name = "推理";
    server.member.priority = 75;
    server.member.state = shm::MemberState::active;
    server.member.graph_launches = 40;
    server.member.bursts = 41;
    server.member.requests = 20;
    server.member.active_for = 10s;

    Process trainer{{}, {std::nullopt, 4242}, std::nullopt};
    trainer.member.pid = 7;
    trainer.member.name = "trainer";
    trainer.member.priority = 25;
    trainer.member.state = shm::MemberState::held;
    trainer.member.sync_mode = true;
    trainer.member.launches = 1234567890;
    trainer.member.bursts = 1;
    trainer.member.held = trainer.member.gpu_time = 61500ms;
    trainer.member.version = "0.2.1";
    trainer.member.job = 0xab;
    return {"/dev/shm/deft", {{{"GPU-1", {}}, {server, trainer}}, {{"GPU-unused", {}}, {}}}, {}};
}

TEST_CASE("The status table is aligned and marks a PID that is not visible") {
    CHECK(status_text(two_processes()) ==
          "GPU-1\n"
          "  PID  USER  NAME     PRIORITY  STATE   MODE    LAUNCHES  GRAPHS  BURSTS   HELD  SPACING  DELAY"
          "  GPU-TIME  WASTED  REQUESTS  MISSES  VERSION\n"
          "  123  ada   推理           75  active  gate           0      40      41    0ms     auto      -"
          "       0ms     0ms        20       -  0.2.0\n"
          "  (7)  4242  trainer        25  held    sync  1234567890       0       1  1m01s     auto      -"
          "     1m01s     0ms         0       -  0.2.1\n"
          "\n"
          "A PID in brackets belongs to a PID namespace that is not visible from here; "
          "give deft set the name.\n");
}

TEST_CASE("Status names a process whose burst has lasted over ten seconds") {
    Survey survey = two_processes();
    CHECK(nlohmann::json::parse(status_json(survey))["gpus"][0]["processes"][0]["never_idle"] == false);
    survey.gpus[0].processes[0].member.active_for = 12s;
    CHECK(nlohmann::json::parse(status_json(survey))["gpus"][0]["processes"][0]["never_idle"] == true);
    CHECK(status_text(survey).find("推理 (PID 123) has not been idle for 12.0s, so less") !=
          std::string::npos);
}

Survey two_planned_processes() {
    Survey survey = two_processes();
    shm::MemberInfo& server = survey.gpus[0].processes[0].member;
    server.tuning = shm::Tuning::of(Mode::automatic, {.kernels = 4}, {.factor = 1.6});
    server.traffic = {29'970, 1000, 150, 1, 1600, 800, 3, 0};
    server.anticipated = 9;
    shm::MemberInfo& trainer = survey.gpus[0].processes[1].member;
    trainer.forecast = {0, 280, 828, 50'000, 700, 51'000, 52'000, 60'000, 420, 1500, 1400, 2700, 1400};
    trainer.obstacle = "gemm\n";
    return survey;
}

TEST_CASE("Status JSON gives deadlines, demands and forecasts in seconds") {
    const auto rows = nlohmann::json::parse(status_json(two_planned_processes()))["gpus"][0]["processes"];
    CHECK(rows[0]["sync_every"] == "4");
    CHECK(rows[0]["slo"] == "1.6x");
    CHECK(rows[0]["deadline_seconds"] == 0.0016);
    CHECK(rows[0]["deadline_misses"] == 3);
    CHECK(rows[0]["anticipated_bursts"] == 9);
    CHECK(rows[0]["demand"] == nlohmann::json::parse(R"({"rate_hz": 29.97, "latency_seconds": 0.001,
        "switch_seconds": 0.00015, "switch_measured": true, "holds_others": true, "bursts_per_request": 1})"));
    CHECK(rows[1]["forecast"] == nlohmann::json::parse(R"({"spacing_kernels": null,
        "spacing_seconds": 0.00028, "launches": 828, "gpu_seconds": 0.05, "queue_depth": 700,
        "alone_latency_seconds": 0.051, "latency_seconds": 0.052, "shared_latency_seconds": 0.06,
        "mean_preemption_seconds": 0.00042, "p99_preemption_seconds": 0.0015,
        "point_cost_seconds": 2.7e-6})"));
    CHECK(rows[1]["obstacle"] == nlohmann::json::parse(R"({"kernel": "gemm\n", "seconds": 0.0014})"));
}

TEST_CASE("The status table shows the chosen spacing and says why a deadline cannot be met") {
    Survey survey = two_planned_processes();
    const auto says = [&](std::string_view part) {
        return status_text(survey).find(part) != std::string::npos;
    };
    CHECK(says("  20       3  0.2.0"));
    CHECK(says("  auto:280us  0.420ms  "));
    CHECK(says("beside trainer (PID 7 in another namespace): its kernel gemm\\x0a runs for 1.400ms"));
    CHECK_FALSE(says("undisturbed"));

    survey.gpus[0].processes[0].member.traffic.deadline_us = 900;
    survey.gpus[0].processes[1].member.forecast.obstacle_us = 0;
    CHECK(says("(PID 123) cannot meet its deadline of 0.900ms: a request takes 1.000ms undisturbed"));
    CHECK_FALSE(says("its kernel"));
}

TEST_CASE("Spacings and deadlines are shown as their options take them") {
    CHECK(spacing_text({.time = 1200us}) == "1.2ms");
    CHECK(spacing_text({.time = 60s}) == "60s");
    CHECK(deadline_text({.time = 999us}) == "999us");
    CHECK(deadline_text({.time = 33'333us}) == "33.333ms");
    CHECK(deadline_text({.factor = 2}) == "2x");
}

TEST_CASE("Status JSON has null for what is unknown and survives any name") {
    Survey survey = two_processes();
    survey.gpus[0].processes[1].member.name = "\"\n\xff";
    CHECK(nlohmann::json::parse(status_json(survey))["gpus"][0]["processes"][1] == nlohmann::json::parse(R"({
        "pid": null, "namespace_pid": 7, "uid": 4242, "user": null, "name": "\"\n\\xff", "priority": 25,
        "state": "held", "mode": "sync", "outranked": false, "min_share": 0.0, "launches": 1234567890,
        "account": "process ", "weight": 1.0, "compute_limit": null,
        "graph_launches": 0, "gated_graph_launches": 0, "graph_limit": null,
        "products_cut": 0, "products_whole": 0,
        "copies": 0, "points": 0, "bursts": 1, "burst_p50_seconds": null,
        "burst_p99_seconds": null, "held_seconds": 61.5,
        "active_seconds": 0.0, "never_idle": false, "quiet_seconds": 0.0,
        "sync_every": "auto", "slo": null,
        "deadline_seconds": null, "deadline_misses": 0, "anticipated_bursts": 0, "demand": null,
        "forecast": null, "obstacle": null, "version": "0.2.1", "job": "00000000000000ab", "gpu_seconds": 61.5,
        "requests": 0, "request_p50_seconds": null, "request_p99_seconds": null,
        "wasted_seconds": 0.0, "swap": null})"));
}

}  // namespace
}  // namespace deft::cli
