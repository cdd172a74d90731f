#include "cli/status_format.hpp"

#include <nlohmann/json.hpp>

#include "tests/unit/catch.hpp"

namespace deft::cli {
namespace {

using namespace std::chrono_literals;

Survey two_processes() {
    Process server{{}, {123, 1000}, "ada"};
    server.member.pid = 1;
    server.member.name = "推理";
    server.member.priority = 75;
    server.member.state = shm::MemberState::active;
    server.member.graph_launches = 40;
    server.member.bursts = 41;
    server.member.active_for = 10s;

    Process trainer{{}, {std::nullopt, 4242}, std::nullopt};
    trainer.member.pid = 7;
    trainer.member.name = "trainer";
    trainer.member.priority = 25;
    trainer.member.state = shm::MemberState::held;
    trainer.member.sync_mode = true;
    trainer.member.launches = 1234567890;
    trainer.member.bursts = 1;
    trainer.member.held = 61500ms;
    return {"/dev/shm/deft", {{{"GPU-1", {}}, {server, trainer}}, {{"GPU-unused", {}}, {}}}, {}};
}

TEST_CASE("The status table is aligned and marks a PID that is not visible") {
    CHECK(status_text(two_processes()) ==
          "GPU-1\n"
          "  PID  USER  NAME     PRIORITY  STATE   MODE    LAUNCHES  GRAPHS  BURSTS   HELD\n"
          "  123  ada   推理           75  active  gate           0      40      41    0ms\n"
          "  (7)  4242  trainer        25  held    sync  1234567890       0       1  1m01s\n"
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

TEST_CASE("Status JSON has null for what is unknown and survives any name") {
    Survey survey = two_processes();
    survey.gpus[0].processes[1].member.name = "\"\n\xff";
    CHECK(nlohmann::json::parse(status_json(survey))["gpus"][0]["processes"][1] == nlohmann::json::parse(R"({
        "pid": null, "namespace_pid": 7, "uid": 4242, "user": null, "name": "\"\n\\xff", "priority": 25,
        "state": "held", "mode": "sync", "outranked": false, "min_share": 0.0, "launches": 1234567890,
        "graph_launches": 0, "copies": 0, "points": 0, "bursts": 1, "held_seconds": 61.5,
        "active_seconds": 0.0, "never_idle": false})"));
}

}  // namespace
}  // namespace deft::cli
