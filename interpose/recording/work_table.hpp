// Each function and shape that a process runs: its count, its samples, and when to take the next.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <random>
#include <unordered_map>

#include "report/recording.hpp"

namespace deft::recording {

using std::chrono::nanoseconds;

struct WorkTally {
    report::WorkRecord* record = nullptr;
    bool named = false;
    unsigned samples_begun = 0;
    std::int64_t unestimated = 0;  ///< Submissions that the timeline got with no duration.
    nanoseconds until_sample{0};   ///< Of this work's own time.
    std::array<nanoseconds, 7> latest{};
    std::size_t samples_taken = 0;

    void add_rough_sample(nanoseconds time);
};

/// Not thread-safe. Tallies never move.
class WorkTable {
public:
    struct Key {
        std::uint32_t gpu = 0;
        bool is_copy = false;
        const void* function = nullptr;
        std::uint64_t shape = 0;
    };

    explicit WorkTable(report::Recording& recording) : recording_(recording) {}

    /// As the recording fills up, shapes share a tally, and then functions do.
    WorkTally& tally_for(const Key& key);

    /// Call for each submission. Samples take a bounded share of the time, even if all work is new.
    bool sample_is_due(WorkTally& tally, nanoseconds estimate, nanoseconds now);

private:
    report::Recording& recording_;
    std::unordered_map<std::uint64_t, WorkTally> tallies_;
    nanoseconds new_work_paid_until_{0};
    std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): it only has to avoid a rhythm.
};

}  // namespace deft::recording
