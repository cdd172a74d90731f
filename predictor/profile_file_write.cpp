// Written straight to text: this runs every few seconds, and a JSON tree would take ten times the memory.
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "predictor/profile_file_format.hpp"
#include "support/text.hpp"

namespace deft::predictor::file_format {
namespace {

using std::chrono::nanoseconds;

/// JSON holds only Unicode. Other bytes, controls and the two marks that JSON reserves go as the text \xNN,
/// which the reader undoes.
std::string json_string(std::string_view text) {
    const auto replacing = [](std::string_view from, std::string_view backslash) {
        std::string to;
        for (const char& c : from) {
            to += c == '\\' ? backslash : c == '"' ? R"(\x22)" : std::string_view(&c, 1);
        }
        return to;
    };
    return '"' + replacing(printable(replacing(text, R"(\x5c)")), R"(\\)") + '"';
}

std::int64_t bounded(nanoseconds time, nanoseconds most) {
    return std::clamp(time, nanoseconds(0), most).count();
}

double bounded(double value, double most) {
    return value > 0 ? std::min(value, most) : 0;  // NaN gives 0.
}

template <typename Rows, typename Text>
void add_array(std::string& out, const Rows& rows, Text text_of) {
    out += '[';
    std::string_view separator;
    for (const auto& row : std::span(rows).first(std::min(rows.size(), most_rows))) {
        out += separator;
        out += text_of(row);
        separator = ",";
    }
    out += ']';
}

std::string traffic_text(const Traffic& traffic) {
    const std::int64_t deadline = bounded(traffic.deadline.value_or(nanoseconds(0)), longest_request);
    return fmt::format(
        R"({{"rate_hz":{},"latency_ns":{},"switch_ns":{},"switch_measured":{},"deadline_ns":{},"trust":{},"taken_ns":{},"bursts":{}}})",
        bounded(traffic.rate_hz, highest_rate_hz), bounded(traffic.latency, longest_request),
        bounded(traffic.switch_cost, longest_request), traffic.switch_measured, deadline,
        bounded(traffic.trust, 1), bounded(traffic.taken, longest_request),
        std::clamp(traffic.bursts, 1U, most_bursts));
}

bool fits(const Workload& workload) {
    return workload.launches.size() <= most_rows && workload.names.size() <= most_rows &&
           std::all_of(workload.launches.begin(), workload.launches.end(),
                       [&](const Launch& launch) { return launch.name < workload.names.size(); });
}

void add_workload(std::string& out, const Workload& workload) {
    out += fmt::format("\"workload\":{{\"requests\":{},\n\"names\":", std::max(workload.requests, 1U));
    add_array(out, workload.names, json_string);
    out += ",\n\"launches\":";
    add_array(out, workload.launches, [](const Launch& launch) {
        return fmt::format("[{},{},{},{}]", bounded(launch.gpu_time, longest_launch),
                           bounded(launch.host_time, longest_launch), launch.name,
                           (launch.after_wait ? after_wait_flag : 0) | (launch.graph ? graph_flag : 0) |
                               (launch.graph_node ? graph_node_flag : 0));
    });
    out += "},\n";
}

}  // namespace

std::string write(const Profile& profile) {
    std::string out =
        fmt::format(R"({{"format":"{}","version":{},"name":{},"gpu_model":{},)"
                    "\n",
                    tag, profile_version, json_string(profile.name), json_string(profile.gpu_model));
    out +=
        fmt::format(R"("priority":{},"mode":"{}","slo":{{"time_ns":{},"factor":{}}},)"
                    "\n",
                    std::clamp(profile.priority, 0, 100), profile.kind == PointKind::sync ? "sync" : "gate",
                    bounded(profile.slo.time, Deadline::longest),
                    profile.slo.factor >= 1 ? bounded(profile.slo.factor, Deadline::largest_factor) : 0);
    out += fmt::format(R"("costs":{{"gate_gpu_ns":{},"gate_host_ns":{},"sync_ns":{}}},)"
                       "\n",
                       bounded(profile.costs.gate_gpu, longest_point),
                       bounded(profile.costs.gate_host, longest_point),
                       bounded(profile.costs.sync, longest_point));
    out += fmt::format("\"demand\":{},\n", traffic_text(profile.traffic));
    // Part of a request would mislead the model, so a workload goes in whole or not at all.
    const Workload none;
    add_workload(out, fits(profile.workload) ? profile.workload : none);
    out += "\"kernels\":";
    add_array(out, profile.kernels, [](const auto& kernel) {
        return fmt::format(R"(["{:016x}",{}])", kernel.first, bounded(kernel.second, longest_launch));
    });
    out += "}\n";
    return out;
}

}  // namespace deft::predictor::file_format
