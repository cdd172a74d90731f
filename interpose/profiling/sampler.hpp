#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "interpose/driver/cuda.hpp"
#include "predictor/kernel_profile.hpp"

namespace deft::profiling {

/// What can lie between two events, other than the application's work.
enum class Probe : std::uint8_t { nothing, gate, sync };

/// The median of the latest timings of one probe. Thread-safe and relaxed: a race loses one timing.
class ProbeTimes {
public:
    void add(std::chrono::nanoseconds time);
    [[nodiscard]] std::optional<std::chrono::nanoseconds> median() const;

private:
    std::array<std::atomic<std::int64_t>, 31> times_ns_{};
    std::atomic<std::size_t> count_{0};
};

/// All that has been timed on one GPU.
struct Durations {
    predictor::KernelProfile kernels;
    std::array<ProbeTimes, 3> probes;

    ProbeTimes& of(Probe probe) { return probes[static_cast<std::size_t>(probe)]; }
};

/// Times a few of one context's launches and points, each between two events. It never waits: what finds it
/// busy or full goes untimed.
class Sampler {
public:
    struct Sample {
        enum class Phase : std::uint8_t { open, recorded, failed };

        CUstream stream = nullptr;
        CUevent start = nullptr;
        CUevent end = nullptr;
        predictor::WorkKey key = 0;
        std::optional<Probe> probe;
        std::atomic<Phase> phase{Phase::open};
    };

    explicit Sampler(Durations& durations);

    /// For a new context: forgets the last one's events.
    void restart(CUcontext context);

    /// False if timing would be unsafe in this context.
    [[nodiscard]] bool enabled() const { return enabled_.load(std::memory_order_relaxed); }

    // Call one of these before each launch or point, and pass what it returns to finish() afterwards.
    Sample* begin_launch(CUstream stream, predictor::WorkKey key,
                         const predictor::KernelProfile::Estimate& estimate);
    Sample* begin_point(CUstream stream, Probe kind);
    void finish(Sample* sample, CUstream stream, bool succeeded) const {
        if (sample != nullptr) {
            close(*sample, stream, succeeded);
        }
    }

    /// Moves finished samples into the durations.
    void collect();

private:
    static constexpr std::size_t capacity = 256;
    // A sample costs about 3 µs. New work is timed in a rush, then at most one launch in eight, however fast
    // the shapes change. Known work is timed again about once in 128 launches; short work, whose pace the
    // host sets, once in 512.
    static constexpr unsigned sample_price = 8;
    static constexpr unsigned full_budget = 8192 * sample_price;
    static constexpr unsigned refresh_odds = 128;
    static constexpr unsigned short_refresh_odds = 512;

    Sample* open(CUstream stream, predictor::WorkKey key, std::optional<Probe> probe);
    void close(Sample& sample, CUstream stream, bool succeeded) const;
    void collect_locked();
    void learn_from(const Sample& sample);

    CUcontext context_ = nullptr;
    Durations& durations_;
    /// Relaxed, and with no atomic addition: a lost count only moves a sample.
    std::atomic<std::uint64_t> launches_{0};
    std::atomic<bool> enabled_{false};  ///< Relaxed: a launch comes after the set-up of its context.

    std::mutex mutex_;
    std::array<Sample, capacity> samples_;
    std::array<Sample*, capacity> order_{};  ///< Those that are pending, oldest first; then the free ones.
    std::size_t pending_ = 0;
    std::uint64_t launches_paid_ = 0;        ///< Those that the budget has counted.
    std::array<std::uint64_t, 3> points_{};  ///< By Probe.
    std::uint64_t budget_ = full_budget;
};

}  // namespace deft::profiling
