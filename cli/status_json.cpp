#include <nlohmann/json.hpp>

#include "cli/status_format.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Raised when a field is removed or changes its meaning, not when one is added.
constexpr int schema_version = 1;

Json process_json(const Process& process) {
    const shm::MemberInfo& member = process.member;
    return {
        {"pid", process.identity.pid ? Json(*process.identity.pid) : Json()},
        {"namespace_pid", member.pid},
        {"uid", process.identity.uid},
        {"user", process.user ? Json(valid_utf8(*process.user)) : Json()},
        {"name", valid_utf8(member.name)},
        {"priority", member.priority},
        {"state", state_name(member)},
        {"mode", mode_name(member)},
        {"outranked", member.outranked},
        {"min_share", member.min_share},
        {"launches", member.launches},
        {"graph_launches", member.graph_launches},
        {"copies", member.copies},
        {"points", member.points},
        {"bursts", member.bursts},
        {"held_seconds", in_seconds(member.held)},
        {"active_seconds", in_seconds(member.active_for)},
        {"never_idle", never_idle(member)},
    };
}

}  // namespace

std::string status_json(const Survey& survey) {
    Json gpus = Json::array();
    for (const Gpu& gpu : survey.gpus) {
        Json processes = Json::array();
        for (const Process& process : gpu.processes) {
            processes.push_back(process_json(process));
        }
        gpus.push_back({{"uuid", valid_utf8(gpu.table.gpu_uuid)}, {"processes", std::move(processes)}});
    }
    const Json status{{"schema_version", schema_version},
                      {"dir", valid_utf8(survey.dir.native())},
                      {"gpus", std::move(gpus)}};
    // ASCII only, so that the C1 controls in a name cannot reach a terminal either.
    return status.dump(2, ' ', /*ensure_ascii=*/true) + '\n';
}

}  // namespace deft::cli
