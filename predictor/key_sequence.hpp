#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "predictor/kernel_profile.hpp"

namespace deft::predictor {

/// Gives one stream's work its keys in the profile. Libraries launch one function with one shape for problems
/// of many sizes, so a key also holds what ran before, and how often it has repeated since the last wait. One
/// predecessor is too few: each matrix product of a transformer follows the same fill.
/// Relaxed, like PointSpacer.
class KeySequence {
public:
    WorkKey next(WorkKey function, WorkKey shape, bool after_wait) {
        constexpr std::uint32_t most_repeats = 15;
        constexpr unsigned bits_for_a_function = 10;  // So the word holds the last six.
        const WorkKey work = combine(function, shape);
        const std::uint64_t functions = functions_.load(std::memory_order_relaxed);
        functions_.store(functions >> bits_for_a_function | function << (64 - bits_for_a_function),
                         std::memory_order_relaxed);
        const WorkKey previous = previous_.load(std::memory_order_relaxed);
        const std::uint32_t repeats =
            previous == work && !after_wait
                ? std::min(repeats_.load(std::memory_order_relaxed) + 1, most_repeats)
                : 0;
        previous_.store(work, std::memory_order_relaxed);
        repeats_.store(repeats, std::memory_order_relaxed);
        return combine(combine(combine(work, repeats), previous), functions >> (64 % bits_for_a_function));
    }

private:
    std::atomic<WorkKey> previous_{0};
    std::atomic<std::uint64_t> functions_{0};
    std::atomic<std::uint32_t> repeats_{0};
};

}  // namespace deft::predictor
