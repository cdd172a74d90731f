#include "scheduler/planning/profiler.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "predictor/requests.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using LoggedLaunches = std::span<const LoggedLaunch>;

// In steps.
constexpr unsigned shortest_rest = 2;
constexpr unsigned longest_rest = 1200;
constexpr unsigned shortest_recording = 3;
constexpr unsigned long_recording = 12;
// From the call of a launch until its kernel starts, on an idle GPU.
constexpr nanoseconds launch_latency = 3500ns;
// Bounds the planner's work, and the size of a saved profile.
constexpr std::size_t most_launches = 6000;

std::size_t waits_in(LoggedLaunches entries) {
    return static_cast<std::size_t>(
        std::count_if(entries.begin(), entries.end(), [](const auto& entry) { return entry.after_wait; }));
}

std::optional<predictor::RequestSpan> requests_in(LoggedLaunches entries, bool is_long,
                                                  std::size_t most_entries) {
    std::vector<std::uint64_t> tokens;
    tokens.reserve(entries.size());
    for (const LoggedLaunch& entry : entries) {
        tokens.push_back(entry.function + (entry.after_wait ? 1 : 0));
    }
    const auto found = predictor::find_requests(tokens, most_entries);
    if (!found || !(found->explains_all || is_long)) {
        return std::nullopt;
    }
    // What repeats with no wait in it is a layer, unless the process seems never to wait.
    const bool each_waits =
        waits_in(entries.subspan(found->begin, found->end - found->begin)) >= found->count;
    const bool never_waits = is_long && waits_in(entries.subspan(1)) == 0;
    return each_waits || never_waits ? found : std::nullopt;
}

/// Puts the nodes in place of the last launch, `group` of them to a launch.
void expand_graph(std::vector<predictor::Launch>& launches, std::span<const nanoseconds> nodes,
                  std::size_t group) {
    launches.back().gpu_time = 0ns;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
        if (index > 0 && index % group == 0) {
            launches.push_back({.name = launches.back().name, .graph_node = true});
        }
        launches.back().gpu_time += nodes[index];
    }
}

}  // namespace

std::optional<predictor::Workload> Profiler::step(bool has_worked, bool plan_depends_on_it) {
    const bool went_quiet = std::exchange(worked_before_, has_worked) && !has_worked;
    if (plan_depends_on_it) {
        last_rest_ = 0;
        rest_left_ = std::min(rest_left_, shortest_rest);
    }
    if (!log_.running()) {
        rest_left_ -= rest_left_ > 0 ? 1 : 0;
        // A quiet process must have its next request recorded.
        if (rest_left_ == 0 || (plan_depends_on_it && !has_worked)) {
            worked_for_ = 0;
            log_.start();
        }
        return std::nullopt;
    }
    worked_for_ += has_worked ? 1 : 0;
    return went_quiet || (has_worked && worked_for_ >= shortest_recording) ? conclude(false) : std::nullopt;
}

void Profiler::start_over() {
    planned_.set({});
    log_.stop();
    rest_left_ = 0;
}

std::optional<predictor::Workload> Profiler::finish() {
    return log_.running() ? conclude(true) : std::nullopt;
}

std::optional<predictor::Workload> Profiler::conclude(bool settle_for_anything) {
    const std::vector<LoggedLaunch> entries = log_.entries();
    const bool full = entries.size() >= LaunchLog::capacity;
    const std::size_t most_entries = most_launches * entries.size() / (count_launches(entries) + 1) + 1;
    auto found =
        requests_in(entries, settle_for_anything || full || worked_for_ >= long_recording, most_entries);
    if (!found && !entries.empty() && (settle_for_anything || full)) {
        found = {entries.size() - std::min(entries.size(), most_entries), entries.size(), 1};
    }
    if (!found) {
        return std::nullopt;
    }
    log_.stop();
    rest_left_ = last_rest_ = std::clamp(2 * last_rest_, shortest_rest, longest_rest);
    learn_gate_host_time(entries);
    const LoggedLaunches requests = LoggedLaunches(entries).subspan(found->begin, found->end - found->begin);
    std::vector<predictor::WorkKey> planned(requests.size());
    std::ranges::transform(requests, planned.begin(), [](const LoggedLaunch& entry) {
        return predictor::combine(entry.function, entry.graph);
    });
    planned_.set(planned);
    return to_workload(requests, found->count);
}

std::size_t Profiler::count_launches(LoggedLaunches entries) const {
    std::size_t count = 0;
    for (const LoggedLaunch& entry : entries) {
        const GraphTimes::Nodes nodes = entry.graph != 0 ? graphs_.find(entry.graph) : nullptr;
        count += nodes != nullptr ? nodes->size() : 1;
    }
    return count;
}

predictor::Workload Profiler::to_workload(LoggedLaunches entries, std::uint32_t requests) {
    const nanoseconds event_time = durations_.timing_overhead();
    const std::size_t nodes_to_a_launch = count_launches(entries) / (2 * most_launches) + 1;
    predictor::Workload workload;
    workload.requests = requests;
    workload.launches.reserve(entries.size());
    std::unordered_map<predictor::WorkKey, std::uint32_t> name_index;
    std::vector<nanoseconds> latest_by_name;  // Stands in for a shape that has not been timed.
    std::unordered_map<predictor::WorkKey, double> long_runs_due;
    for (const LoggedLaunch& entry : entries) {
        const auto [place, added] = name_index.try_emplace(entry.function, workload.names.size());
        if (added) {
            workload.names.push_back(entry.call != nullptr ? entry.call : names_.name_of(entry.function));
            latest_by_name.emplace_back(typical_kernel);
        }
        nanoseconds& gpu_time = latest_by_name[place->second];
        if (const auto sampled = durations_.kernels.estimate(entry.key).duration) {
            gpu_time = std::max<nanoseconds>(*sampled - event_time, 1us);
        }
        workload.launches.push_back(
            {gpu_time, nanoseconds(entry.host_ns), place->second, entry.after_wait, entry.graph != 0});
        // Work that is sometimes long is so at its first launch, and from then on as often as it was found to
        // be.
        if (const auto rare = durations_.kernels.long_runs(entry.key)) {
            double& due = long_runs_due.try_emplace(entry.key, 1 - rare->share / 2).first->second;
            if (due += rare->share; due >= 1) {
                due -= 1;
                workload.launches.back().gpu_time = rare->duration;
            }
        }
        if (const GraphTimes::Nodes nodes = entry.graph != 0 ? graphs_.find(entry.graph) : nullptr) {
            expand_graph(workload.launches, *nodes, nodes_to_a_launch);
        }
    }
    // The model starts with an empty GPU, so the launches start after a wait.
    auto& launches = workload.launches;
    std::rotate(
        launches.begin(),
        std::find_if(launches.begin(), launches.end(), [](const auto& launch) { return launch.after_wait; }),
        launches.end());
    return workload;
}

void Profiler::learn_gate_host_time(LoggedLaunches entries) {
    ProbeTimes times;
    for (const LoggedLaunch& entry : entries) {
        if (entry.gate_ns != 0) {
            times.add(nanoseconds(entry.gate_ns));
        }
    }
    if (const auto median = times.median()) {
        gate_host_time_ = median;
    }
}

void Profiler::update_costs(predictor::PointCosts& costs) {
    costs.gate_host = gate_host_time_.value_or(costs.gate_host);
    const nanoseconds event_time = durations_.timing_overhead();
    if (const auto gate = durations_.median_of(Probe::gate)) {
        costs.gate_gpu = std::max(*gate - event_time, 0ns);
    }
    if (const auto sync = durations_.median_of(Probe::sync)) {
        costs.sync = std::max(*sync - event_time, 0ns) + launch_latency;
    }
}

}  // namespace deft::scheduler
