#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "config/options.hpp"
#include "scheduler/backend.hpp"
#include "scheduler/doorbell.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/neighbours.hpp"
#include "scheduler/planning/planner.hpp"
#include "scheduler/poller.hpp"
#include "scheduler/rank_keeper.hpp"
#include "scheduler/recent_use.hpp"
#include "scheduler/share_keeper.hpp"
#include "scheduler/table_keeper.hpp"
#include "scheduler/terms_keeper.hpp"
#include "scheduler/tracing/tracer.hpp"
#include "scheduler/usage_keeper.hpp"
#include "scheduler/work_tracker.hpp"

namespace deft::scheduler {

struct GpuDescription {
    std::string uuid;
    std::string model;
    int number = 0;            ///< As the application knows it.
    bool runs_beside = false;  ///< Processes on it overlap, as under MPS.
};

/// This process as a member of one GPU's table. A back end tells it of work, and gives it four threads, which
/// call the methods named after them again and again.
class Member {
public:
    /// Joins, or warns and stays apart until it can. It does not call the back end yet.
    Member(const GpuDescription& gpu, const Options& options, const Accounts& accounts, Backend& backend);

    /// Call once the back end is ready, before the threads start.
    void prepare();

    [[nodiscard]] const shm::Membership& membership() const { return membership_; }
    Meter& meter() { return meter_; }
    ShareKeeper& shares() { return shares_; }
    WorkTracker& tracker() { return tracker_; }
    Poller& poller() { return poller_; }
    Profiler& profiler() { return profiler_; }
    RankKeeper& ranks() { return ranks_; }
    TableKeeper& keeper() { return keeper_; }
    [[nodiscard]] Spacing spacing() const { return planner_.spacing(); }
    [[nodiscard]] std::chrono::nanoseconds piece_time() const { return planner_.piece_time(); }
    [[nodiscard]] bool traces() const { return tracer_.has_value(); }

    /// Also true of work that only waits.
    [[nodiscard]] bool has_unfinished_work() const {
        return tracker_.snapshot().has_work() || poller_.only_waits();
    }

    /// The heartbeat, the own gate, the shares and the limits. It does not call the back end, take a lock or
    /// allocate, so nothing that holds up the application can keep the gate closed.
    void watchdog_round();
    void poller_round() { poller_.round(); }
    void planner_round();
    void tracer_round();

    /// Leaves the table, opens the gate for good, and cuts the sleep of each thread short. It takes no lock.
    void leave();

    // The last steps of the threads.
    void finish_metering();
    void finish_planning();
    void finish_trace();

private:
    Member(const GpuDescription& gpu, const Options& options, const Accounts& accounts, Backend& backend,
           const shm::Applicant& applicant);

    void publish_gpu_time();
    /// Without the memory. It takes no lock.
    UsageKeeper::Reading read_usage();
    void report_requests() const;
    void note_sharing(std::chrono::nanoseconds now);
    void count_waste(std::chrono::nanoseconds idle, std::chrono::nanoseconds now);

    Meter meter_;  ///< First, so that the process has not joined if this throws.
    shm::Membership membership_;
    ShareKeeper shares_;
    TermsKeeper terms_;
    WorkTracker tracker_;
    Poller poller_;
    TableKeeper keeper_;
    Neighbours neighbours_;
    RankKeeper ranks_;
    Profiler profiler_;
    Planner planner_;
    Doorbell planner_doorbell_;
    Backend& backend_;
    UsageKeeper usage_;
    Doorbell metering_finished_;
    std::optional<Tracer> tracer_;
    std::string marked_range_;  ///< Empty unless one says what a request is.

    // The watchdog's own.
    RecentUse recent_use_;
    unsigned rejoins_seen_ = 0;
    std::chrono::nanoseconds next_poll_{0};
    WorkTracker::Snapshot work_polled_;
    std::chrono::nanoseconds idle_counted_{0};
    std::chrono::nanoseconds others_held_{0};
};

}  // namespace deft::scheduler
