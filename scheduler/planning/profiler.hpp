#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <span>

#include "predictor/workload.hpp"
#include "scheduler/planning/durations.hpp"
#include "scheduler/planning/graph_times.hpp"
#include "scheduler/planning/kernel_names.hpp"
#include "scheduler/planning/launch_log.hpp"
#include "scheduler/planning/planned_work.hpp"

namespace deft::scheduler {

/// What is measured of a process on one GPU, and the workload that the planner makes of it.
class Profiler {
public:
    // For the launch path.
    Durations& durations() { return durations_; }
    GraphTimes& graphs() { return graphs_; }
    KernelNames& names() { return names_; }
    LaunchLog& launch_log() { return log_; }
    PlannedWork& planned_work() { return planned_; }

    /// A process that is not outranked has its launches logged only if it has a name or a deadline, and only
    /// now and then, since that slows an eager model by several percent.
    [[nodiscard]] bool wants_launches() const {
        return wanted_.load(std::memory_order_relaxed) && log_.has_room();
    }
    void set_wanted(bool wanted) { wanted_.store(wanted, std::memory_order_relaxed); }

    // For the planner alone.

    /// Records by turns, and returns a workload when a recording is complete. Call it ten times a second.
    /// Unless a plan depends on the recordings, each rest is twice as long as the last.
    std::optional<predictor::Workload> step(bool has_worked, bool plan_depends_on_it);

    /// Drops what has been recorded, and records anew at the next step.
    void start_over();

    /// Whatever has been recorded, at exit.
    std::optional<predictor::Workload> finish();

    /// Replaces the costs that have been measured.
    void update_costs(predictor::PointCosts& costs);

private:
    std::optional<predictor::Workload> conclude(bool settle_for_anything);
    [[nodiscard]] predictor::Workload to_workload(std::span<const LoggedLaunch> entries,
                                                  std::uint32_t requests);
    /// With each node of a graph that has gates inside.
    [[nodiscard]] std::size_t count_launches(std::span<const LoggedLaunch> entries) const;
    void learn_gate_host_time(std::span<const LoggedLaunch> entries);

    Durations durations_;
    GraphTimes graphs_;
    KernelNames names_;
    LaunchLog log_;
    PlannedWork planned_;
    std::atomic<bool> wanted_{false};

    // In steps.
    unsigned rest_left_ = 0;
    unsigned last_rest_ = 0;
    unsigned worked_for_ = 0;  ///< During this recording.
    bool worked_before_ = false;

    std::optional<std::chrono::nanoseconds> gate_host_time_;
};

}  // namespace deft::scheduler
