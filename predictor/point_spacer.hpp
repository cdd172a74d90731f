#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "support/quantities.hpp"

namespace deft::predictor {

/// What `auto` stands for until there is a profile to plan from.
inline constexpr std::chrono::microseconds default_spacing{200};

/// How finely the minimum share sees progress. Not every gate carries a report, since each costs a little.
inline constexpr std::chrono::microseconds report_every{500};

/// Decides where one stream's preemption points go. Threads that share a stream may race here, which at
/// worst moves a point, so all accesses are relaxed.
class PointSpacer {
public:
    /// Accounts for the next piece of work, and says whether a point goes before it. Work that is `alone`
    /// gets a point on both sides, as does work of unknown duration under a spacing by time.
    bool point_before(const Spacing& spacing, const std::optional<std::chrono::nanoseconds>& duration,
                      bool alone) {
        const Step next = step(since_point_.load(std::memory_order_relaxed), spacing, duration, alone);
        since_point_.store(next.since_point, std::memory_order_relaxed);
        return next.point;
    }

    struct Step {
        bool point = false;
        std::int64_t since_point = 0;  ///< The larger, the sooner the next point.
    };

    /// The same, for a caller that keeps the state. It is 0 just after a point.
    static Step step(std::int64_t so_far, const Spacing& spacing,
                     const std::optional<std::chrono::nanoseconds>& duration, bool alone) {
        std::int64_t size = 1;
        bool due = so_far >= spacing.kernels;
        if (spacing.kernels == 0) {
            alone = alone || !duration;
            size = duration.value_or(std::chrono::nanoseconds(0)).count();
            due = worth_a_point(so_far, size, spacing.time.count() != 0 ? spacing.time : default_spacing);
        }
        due = due || alone || so_far == full;
        return {due, alone ? full : size + (due ? 0 : so_far)};
    }

    /// Makes a point due before the next piece of work.
    void restart() { since_point_.store(full, std::memory_order_relaxed); }

private:
    static constexpr std::int64_t full = INT64_MAX;

    /// Without a point here, a request that arrives during the work so far waits for the next piece too, so
    /// a point saves in proportion to their product. This places one after `spacing` of short kernels, after
    /// every kernel longer than that, and before one unless next to nothing precedes it.
    static bool worth_a_point(std::int64_t so_far_ns, std::int64_t next_ns,
                              std::chrono::nanoseconds spacing) {
        const auto so_far = static_cast<double>(so_far_ns);
        const auto limit = static_cast<double>(spacing.count());
        return so_far * (so_far + 2 * static_cast<double>(next_ns)) >= limit * limit;
    }

    std::atomic<std::int64_t> since_point_{full};  ///< In the spacing's unit: pieces of work, or nanoseconds.
};

}  // namespace deft::predictor
