#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "predictor/planner.hpp"
#include "predictor/traffic.hpp"
#include "scheduler/backend.hpp"
#include "scheduler/planning/profile_store.hpp"
#include "scheduler/planning/profiler.hpp"
#include "scheduler/work_tracker.hpp"

namespace deft::scheduler {

/// Publishes what this process's requests are like, and chooses its spacing from those of the more urgent
/// ones. No launch ever waits for it.
class Planner {
public:
    Planner(const shm::Membership& membership, Backend& backend, WorkTracker& tracker, Profiler& profiler,
            ProfileStore store);

    /// For one thread, ten times a second.
    void step(std::chrono::nanoseconds now) { step(now, false); }

    /// The last step, which saves the profile.
    void finish();

    /// Of the deadline. For the planner's thread.
    [[nodiscard]] std::uint64_t misses() const { return misses_; }

    /// For any thread. Relaxed: an old value only moves a point.
    [[nodiscard]] Spacing spacing() const {
        const auto& word = profiler_.planned_work().outdated() ? setting_ : spacing_;
        const PackedSpacing packed = word.load(std::memory_order_relaxed);
        return {packed.kernels, std::chrono::microseconds(packed.micros)};
    }

    /// For the pieces of a matrix product; 0 while no rival would gain. For any thread, and relaxed too.
    [[nodiscard]] std::chrono::nanoseconds piece_time() const;

private:
    /// Small enough to be one lock-free word.
    struct alignas(8) PackedSpacing {
        std::uint32_t kernels;
        std::uint32_t micros;
    };

    /// What a plan was made from, apart from the figures that drift.
    struct Grounds {
        shm::Tuning tuning;
        /// Its own priority, then each rival's priority and whether it has a deadline.
        std::vector<int> ranks;

        bool operator==(const Grounds&) const = default;
    };

    void step(std::chrono::nanoseconds now, bool last);
    void publish_traffic(const Deadline& slo, std::chrono::nanoseconds now);
    /// Tells the work tracker whom it may hold, and returns how long their work may run on behind a closed
    /// gate.
    std::chrono::nanoseconds note_company(std::chrono::nanoseconds now);
    [[nodiscard]] std::vector<predictor::Rival> read_rivals(std::chrono::nanoseconds now) const;
    void plan_pieces(std::vector<predictor::Rival> rivals, std::chrono::nanoseconds now);
    void plan(const predictor::Situation& situation, const Spacing& setting);
    std::uint32_t report_obstacle(const predictor::Situation& situation);

    const shm::Membership& membership_;
    Backend& backend_;
    WorkTracker& tracker_;
    Profiler& profiler_;
    std::atomic<PackedSpacing> spacing_{};
    std::atomic<PackedSpacing> setting_{};  ///< For work that has no plan.
    std::atomic<std::chrono::nanoseconds> piece_time_{};
    /// Products are cut only once the process has been held for this long in all.
    std::atomic<std::chrono::nanoseconds> cuts_from_{};

    ProfileStore store_;
    predictor::Profile profile_;
    predictor::TrafficEstimator estimator_;
    Grounds grounds_;
    bool workload_outdated_ = false;
    std::array<std::chrono::nanoseconds, 3> held_at_steps_{};  ///< The latest is last.
    std::uint64_t requests_seen_ = 0;
    std::uint64_t misses_ = 0;
    std::uint64_t submissions_seen_ = 0;
    std::uint64_t submissions_saved_ = 0;
    std::chrono::nanoseconds next_save_{0};
    // Timing all work again costs a little, so it grows rarer if the surprises go on.
    std::chrono::nanoseconds next_doubt_{0};
    std::chrono::nanoseconds doubt_interval_ = std::chrono::seconds(1);
    // Steps in a row that found a deadline out of reach. Early figures are rough, so one is not enough to
    // warn.
    std::uint64_t own_deadline_failures_ = 0;
    std::uint64_t obstacle_sightings_ = 0;
};

}  // namespace deft::scheduler
