// Anticipation: when requests come at a steady rate, the gates can close just before the next one.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>

namespace deft::policy {

/// How many of the latest arrivals count.
inline constexpr std::size_t rhythm_memory = 24;

/// When to hold the others for a request that has not come yet.
struct Expectation {
    std::chrono::nanoseconds from{0};
    std::chrono::nanoseconds until{0};
    /// The others have stopped, and there is just time for a context switch.
    std::chrono::nanoseconds switch_at{0};
};

/// `arrivals` are in order, and `stopping_time` is how long the others' work may run on behind a closed gate.
/// Empty unless nine in ten recent arrivals, or the last six, came when expected, and holding is cheap.
/// There is one guess for each arrival, so a stream that stops costs one expectation.
std::optional<Expectation> expect_next(std::span<const std::chrono::nanoseconds> arrivals,
                                       std::chrono::nanoseconds stopping_time);

}  // namespace deft::policy
