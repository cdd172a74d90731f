// What a member tells the others and the tools, beyond its rank. Part of the table's layout.
//
// Each notice has one writer, and is copied word by word. A reader may get words from two versions, so each
// word must make sense by itself. Zero means unknown or none throughout.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "support/quantities.hpp"

namespace deft::shm {

/// Saturates at 71 minutes, and never rounds a positive time down to "none".
constexpr std::uint32_t to_micros(std::chrono::nanoseconds time) {
    const std::int64_t micros = std::chrono::ceil<std::chrono::microseconds>(time).count();
    return static_cast<std::uint32_t>(std::clamp<std::int64_t>(micros, 0, UINT32_MAX));
}

constexpr std::uint32_t to_thousandths(double value) {
    return static_cast<std::uint32_t>(std::clamp(value * 1000 + 0.5, 0.0, double{UINT32_MAX}));
}

/// The options that can change while a process runs. Written by the owner when joining, then by `deft set`.
struct Tuning {
    std::uint32_t mode = 0;  ///< A Mode other than `off`.
    std::uint32_t spacing_kernels = 0;
    std::uint32_t spacing_us = 0;
    std::uint32_t slo_us = 0;
    std::uint32_t slo_thousandths = 0;

    static Tuning of(Mode mode, const Spacing& spacing, const Deadline& slo) {
        return {static_cast<std::uint32_t>(mode), spacing.kernels, to_micros(spacing.time),
                to_micros(slo.time), to_thousandths(slo.factor)};
    }
    [[nodiscard]] Mode wanted_mode() const {
        return mode < static_cast<std::uint32_t>(Mode::off) ? static_cast<Mode>(mode) : Mode::automatic;
    }
    [[nodiscard]] Spacing spacing() const { return {spacing_kernels, std::chrono::microseconds(spacing_us)}; }
    [[nodiscard]] Deadline slo() const {
        return {std::chrono::microseconds(slo_us), slo_thousandths / 1000.0};
    }
    bool operator==(const Tuning&) const = default;
};

/// A predictor::Traffic, for the processes below. Written by the owner's planner.
struct TrafficNotice {
    std::uint32_t rate_millihertz = 0;
    std::uint32_t latency_us = 0;  ///< Undisturbed.
    std::uint32_t switch_us = 0;
    std::uint32_t switch_measured = 0;
    std::uint32_t deadline_us = 0;
    std::uint32_t trust_thousandths = 0;
    std::uint32_t misses = 0;        ///< Requests that took longer than the deadline.
    std::uint32_t holds_nobody = 0;  ///< The deadline is safe even under time-slicing.
    std::uint32_t taken_us = 0;
    std::uint32_t bursts = 0;  ///< In a request.
};

/// The spacing in use, and what the model predicts for it. Written by the owner's planner; all zero until
/// the process has been profiled beside a more urgent one.
struct Forecast {
    std::uint32_t spacing_kernels = 0;
    std::uint32_t spacing_us = 0;
    std::uint32_t launches = 0;           ///< In a request.
    std::uint32_t gpu_time_us = 0;        ///< Of a request.
    std::uint32_t queue_depth = 0;        ///< The most launches outstanding at once, without points.
    std::uint32_t alone_latency_us = 0;   ///< Of a request, without points.
    std::uint32_t latency_us = 0;         ///< With points, if never held.
    std::uint32_t shared_latency_us = 0;  ///< With points and the time held.
    std::uint32_t mean_delay_us = 0;      ///< That it causes its most urgent rival, the switch included.
    std::uint32_t p99_delay_us = 0;
    std::uint32_t stopping_time_us = 0;  ///< How long its work may run on behind a closed gate.
    std::uint32_t point_cost_ns = 0;     ///< Of the GPU's time.
    std::uint32_t obstacle_us = 0;       ///< The duration of a kernel that makes a rival miss its deadline.
};

/// `Words` leaves room for the value to grow. Relaxed: a notice is only ever a hint.
template <typename Value, std::size_t Words>
class Notice {
public:
    void store(const Value& value) {
        const auto words = std::bit_cast<std::array<std::uint32_t, used>>(value);
        for (std::size_t i = 0; i < Words; ++i) {
            words_[i].store(i < used ? words[i] : 0, std::memory_order_relaxed);
        }
    }

    [[nodiscard]] Value load() const {
        std::array<std::uint32_t, used> words{};
        for (std::size_t i = 0; i < used; ++i) {
            words[i] = words_[i].load(std::memory_order_relaxed);
        }
        return std::bit_cast<Value>(words);
    }

private:
    static constexpr std::size_t used = sizeof(Value) / sizeof(std::uint32_t);
    static_assert(used <= Words);

    std::array<std::atomic<std::uint32_t>, Words> words_;
};

}  // namespace deft::shm
