#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "predictor/kernel_profile.hpp"

namespace deft::predictor {

/// Gives one stream's work its keys in the profile. Libraries launch one function with one shape for problems
/// of many sizes, so a key also holds what ran before, and how often that has repeated since the last wait.
/// Relaxed, like PointSpacer.
class KeySequence {
public:
    /// `work` stands for a function and its shape.
    WorkKey next(WorkKey work, bool after_wait) {
        constexpr std::uint32_t most_repeats = 15;
        const WorkKey previous = previous_.load(std::memory_order_relaxed);
        const std::uint32_t repeats =
            previous == work && !after_wait
                ? std::min(repeats_.load(std::memory_order_relaxed) + 1, most_repeats)
                : 0;
        previous_.store(work, std::memory_order_relaxed);
        repeats_.store(repeats, std::memory_order_relaxed);
        return combine(combine(work, repeats), previous);
    }

private:
    std::atomic<WorkKey> previous_{0};
    std::atomic<std::uint32_t> repeats_{0};
};

}  // namespace deft::predictor
