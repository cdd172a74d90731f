#include "cli/status/json.hpp"

#include <algorithm>

#include "cli/status/format.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using std::chrono::microseconds;

/// Raised when a field is removed or changes its meaning, not when one is added.
constexpr int schema_version = 1;

double seconds_of(std::uint32_t micros) {
    return in_seconds(microseconds(micros));
}

Json traffic_json(const shm::TrafficNotice& traffic) {
    return {
        {"rate_hz", traffic.rate_millihertz / 1000.0},
        {"latency_seconds", seconds_of(traffic.latency_us)},
        {"bursts_per_request", std::max(traffic.bursts, 1U)},
        {"switch_seconds", seconds_of(traffic.switch_us)},
        {"switch_measured", traffic.switch_measured != 0},
        {"holds_others", traffic.holds_nobody == 0},
    };
}

Json forecast_json(const shm::Forecast& forecast) {
    Json json = spacing_json({forecast.spacing_kernels, microseconds(forecast.spacing_us)});
    json.update(Json{
        {"launches", forecast.launches},
        {"gpu_seconds", seconds_of(forecast.gpu_time_us)},
        {"queue_depth", forecast.queue_depth},
        {"alone_latency_seconds", seconds_of(forecast.alone_latency_us)},
        {"latency_seconds", seconds_of(forecast.latency_us)},
        {"shared_latency_seconds", seconds_of(forecast.shared_latency_us)},
        {"mean_preemption_seconds", seconds_of(forecast.mean_delay_us)},
        {"p99_preemption_seconds", seconds_of(forecast.p99_delay_us)},
        {"point_cost_seconds", in_seconds(std::chrono::nanoseconds(forecast.point_cost_ns))},
    });
    return json;
}

Json swap_json(const shm::SwapInfo& swap) {
    constexpr std::array anchors{"", "shared", "pool", "bypass"};
    const Json asker{{"name", valid_utf8(swap.for_name)}, {"namespace_pid", swap.for_pid}};
    return {
        {"resident_bytes", swap.resident},
        {"swapped_bytes", swap.swapped},
        {"anchored_bytes", swap.anchored},
        {"anchor",
         swap.anchor != shm::Anchor::none ? Json(anchors.at(static_cast<std::size_t>(swap.anchor))) : Json()},
        {"evictions", swap.evictions},
        {"moved_bytes", swap.moved},
        {"made_room_for", swap.for_pid != 0 ? asker : Json()},
    };
}

Json limit_json(double limit) {
    return limit < 1 ? Json(limit) : Json();
}

Json obstacle_json(const shm::MemberInfo& member) {
    return {{"kernel", valid_utf8(member.obstacle)}, {"seconds", seconds_of(member.forecast.obstacle_us)}};
}

}  // namespace

Json account_json(const AccountShare& share) {
    return {{"kind", name_of(share.kind)}, {"name", valid_utf8(share.name)},
            {"priority", share.priority},  {"processes", share.processes},
            {"weight", share.weight},      {"compute_limit", limit_json(share.limit)},
            {"due_share", share.due},      {"actual_share", share.actual}};
}

Json process_json(const Process& process) {
    const shm::MemberInfo& member = process.member;
    return {
        {"pid", process.identity.pid ? Json(*process.identity.pid) : Json()},
        {"namespace_pid", member.pid},
        {"uid", process.identity.uid},
        {"user", process.user ? Json(valid_utf8(*process.user)) : Json()},
        {"name", valid_utf8(member.name)},
        {"version", valid_utf8(member.version)},
        {"job", fmt::format("{:016x}", member.job)},
        {"priority", member.priority},
        {"state", state_name(member)},
        {"mode", mode_name(member)},
        {"outranked", member.outranked},
        {"min_share", member.min_share},
        {"account", fmt::format("{} {}", name_of(member.account_kind), valid_utf8(member.account_name))},
        {"weight", is_set_by_administrator(member.account_kind) ? member.terms.weight()
                                                                : member.terms.account_weight()},
        {"compute_limit", limit_json(member.terms.job_limit())},
        {"launches", member.launches},
        {"graph_launches", member.graph_launches},
        {"gated_graph_launches", member.gated_graph_launches},
        {"graph_limit",
         member.graph_limit == shm::GraphLimit::none ? Json() : Json(shm::describe(member.graph_limit))},
        {"copies", member.copies},
        {"points", member.points},
        {"products_cut", member.products_cut},
        {"products_whole", member.products_whole},
        {"bursts", member.bursts},
        {"burst_p50_seconds", seconds_or_null(microseconds(member.usage.p50_us))},
        {"burst_p99_seconds", seconds_or_null(microseconds(member.usage.p99_us))},
        {"requests", member.requests},
        {"request_p50_seconds", seconds_or_null(microseconds(member.usage.request_p50_us))},
        {"request_p99_seconds", seconds_or_null(microseconds(member.usage.request_p99_us))},
        {"gpu_seconds", in_seconds(member.gpu_time)},
        {"held_seconds", in_seconds(member.held)},
        {"wasted_seconds", in_seconds(member.wasted)},
        {"active_seconds", in_seconds(member.active_for)},
        {"never_idle", never_idle(member)},
        {"quiet_seconds", in_seconds(member.quiet_for)},
        {"sync_every", spacing_text(member.tuning.spacing())},
        {"slo", member.tuning.slo() != Deadline{} ? Json(deadline_text(member.tuning.slo())) : Json()},
        {"deadline_seconds", seconds_or_null(microseconds(member.traffic.deadline_us))},
        {"deadline_misses", member.traffic.misses},
        {"anticipated_bursts", member.anticipated},
        {"demand", member.traffic.latency_us != 0 ? traffic_json(member.traffic) : Json()},
        {"forecast", has_forecast(member) ? forecast_json(member.forecast) : Json()},
        {"obstacle", member.forecast.obstacle_us != 0 ? obstacle_json(member) : Json()},
        {"swap", member.swap ? swap_json(*member.swap) : Json()},
    };
}

std::string status_json(const Survey& survey) {
    Json gpus = Json::array();
    for (const Gpu& gpu : survey.gpus) {
        gpus.push_back({{"uuid", valid_utf8(gpu.table.gpu_uuid)},
                        {"processes", array_of(gpu.processes, process_json)},
                        {"accounts", array_of(gpu.accounts(), account_json)}});
    }
    const Json status{
        {"schema_version", schema_version},
        {"dir", valid_utf8(survey.dir.native())},
        {"gpus", std::move(gpus)},
        {"other_releases", array_of(survey.other_releases, [](const shm::TableFile& table) {
             return Json{{"uuid", valid_utf8(table.gpu_uuid)}, {"table", valid_utf8(table.path.native())}};
         })}};
    return json_text(status);
}

}  // namespace deft::cli
