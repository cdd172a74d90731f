#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <vector>

#include "interpose/profiling/profile_store.hpp"
#include "interpose/profiling/profiler.hpp"
#include "interpose/scheduling/activity.hpp"
#include "interpose/scheduling/points.hpp"
#include "interpose/scheduling/table_keeper.hpp"
#include "predictor/demand.hpp"
#include "predictor/planner.hpp"

namespace deft::scheduling {

/// One GPU's planner thread. It publishes what this process asks of the GPU, and chooses its spacing from
/// what the more urgent ones ask. It makes no CUDA call, and no launch ever waits for it.
class Planning {
public:
    Planning(CUdevice device, const shm::Membership& membership, Activity& activity,
             profiling::Profiler& profiler, PointPlacer& points, profiling::ProfileStore store);

    /// The thread also makes the checks of `keeper`.
    void start(TableKeeper& keeper);

    /// Saves the profile, at exit.
    void finish();

private:
    /// What a plan was made from, apart from the figures that drift.
    struct Grounds {
        shm::Tuning tuning;
        /// Its own priority, then each rival's priority and whether it has a deadline.
        std::vector<int> ranks;

        bool operator==(const Grounds&) const = default;
    };

    void step(std::chrono::nanoseconds now, bool last);
    void publish_demand(const Deadline& slo, std::chrono::nanoseconds now);
    [[nodiscard]] std::vector<predictor::Rival> read_rivals(std::chrono::nanoseconds now) const;
    void plan(const predictor::Situation& situation, const Spacing& setting);
    std::uint32_t report_obstacle(const predictor::Situation& situation);

    CUdevice device_;
    const shm::Membership& membership_;
    Activity& activity_;
    profiling::Profiler& profiler_;
    PointPlacer& points_;

    std::timed_mutex mutex_;  ///< Between the thread and finish().
    profiling::ProfileStore store_;
    predictor::Profile profile_;
    predictor::DemandEstimator estimator_;
    Grounds grounds_;
    std::uint64_t bursts_seen_ = 0;
    std::uint64_t submissions_seen_ = 0;
    std::uint64_t submissions_saved_ = 0;
    std::chrono::nanoseconds next_save_{0};
    // Steps in a row that found a deadline out of reach. Early figures are rough, so one is not enough to
    // warn.
    std::uint64_t own_deadline_failures_ = 0;
    std::uint64_t obstacle_sightings_ = 0;
};

}  // namespace deft::scheduling
