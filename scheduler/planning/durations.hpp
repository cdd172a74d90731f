// All that has been timed on one GPU, and the cost that the meter gives to work because of it.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "predictor/kernel_profile.hpp"

namespace deft::scheduler {

/// What work counts as while nothing like it has been timed.
inline constexpr std::chrono::microseconds typical_kernel{50};

/// What Deft times, other than the application's work.
enum class Probe : std::uint8_t { nothing, gate, sync };

/// The median of the latest timings of one thing. Thread-safe and relaxed: a race loses one timing.
class ProbeTimes {
public:
    void add(std::chrono::nanoseconds time);
    [[nodiscard]] std::optional<std::chrono::nanoseconds> median() const;

private:
    std::array<std::atomic<std::int64_t>, 31> times_ns_{};
    std::atomic<std::size_t> count_{0};
};

/// Thread-safe and relaxed: a race misprices one launch.
class Durations {
public:
    predictor::KernelProfile kernels;

    void add_probe(Probe probe, std::chrono::nanoseconds time);
    [[nodiscard]] std::optional<std::chrono::nanoseconds> median_of(Probe probe) const {
        return probes_[static_cast<std::size_t>(probe)].median();
    }

    /// What the timer itself adds to every sample.
    [[nodiscard]] std::chrono::nanoseconds timing_overhead() const {
        return overhead_.load(std::memory_order_relaxed);
    }

    /// The GPU time of work whose samples took this long.
    [[nodiscard]] std::chrono::nanoseconds cost_of(std::chrono::nanoseconds sampled) const {
        return std::max<std::chrono::nanoseconds>(sampled - timing_overhead(), std::chrono::microseconds(1));
    }

    /// For work whose shape has not been timed: the mean of its function's latest samples, if there are any.
    std::chrono::nanoseconds guess_cost(predictor::WorkKey function);

    /// Returns what the meter must add for earlier launches of the function that were counted as typical.
    std::chrono::nanoseconds add_sample(predictor::WorkKey key, predictor::WorkKey function,
                                        std::chrono::nanoseconds time);

private:
    struct FunctionCost {
        std::atomic<predictor::WorkKey> function;
        std::atomic<std::chrono::nanoseconds> mean;  ///< 0 until the first sample.
        std::atomic<std::uint32_t> counted_as_typical;
    };

    /// Takes the place of another function with the same hash.
    FunctionCost& cost_for(predictor::WorkKey function);

    std::array<ProbeTimes, 3> probes_;
    std::atomic<std::chrono::nanoseconds> overhead_{};
    std::array<FunctionCost, 1024> functions_{};
};

}  // namespace deft::scheduler
