#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "interpose/driver/cuda.hpp"
#include "predictor/kernel_profile.hpp"

namespace deft::scheduling {

/// Times a few of one context's launches between two events, to keep its profile. It never waits: a launch
/// that finds it busy or full goes untimed. Call it inside a driver::Scope.
class Sampler {
public:
    struct Sample {
        enum class Phase : std::uint8_t { open, recorded, failed };

        CUevent start = nullptr;
        CUevent end = nullptr;
        predictor::WorkKey key = 0;
        std::atomic<Phase> phase{Phase::open};
    };

    [[nodiscard]] const predictor::KernelProfile& profile() const { return profile_; }

    /// Call before each launch. If it returns a sample, pass that to finish() after the launch.
    Sample* begin(CUstream stream, predictor::WorkKey key, bool needs_samples);
    static void finish(Sample& sample, CUstream stream, bool launched);

    /// Moves finished samples into the profile.
    void collect();

private:
    // A sample costs a few microseconds. New work is timed in a rush, then at most one launch in sixteen,
    // however fast the shapes change. Known work is timed again about once in 128 launches.
    static constexpr unsigned sample_price = 16;
    static constexpr unsigned full_budget = 2048 * sample_price;
    static constexpr unsigned refresh_odds = 128;

    void collect_locked();

    predictor::KernelProfile profile_;

    std::mutex mutex_;
    std::array<Sample, 256> ring_;
    std::size_t begun_ = 0;
    std::size_t collected_ = 0;
    std::uint64_t launches_ = 0;
    unsigned budget_ = full_budget;
};

}  // namespace deft::scheduling
