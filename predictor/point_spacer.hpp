#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "support/options.hpp"

namespace deft::predictor {

/// What `auto` stands for: long enough that gates cost 1 to 2%, and about as short as a context switch.
inline constexpr std::chrono::microseconds default_spacing{200};

/// Decides where one stream's preemption points go. Threads that share a stream may race here, which at
/// worst moves a point, so all accesses are relaxed.
class PointSpacer {
public:
    /// Accounts for the next piece of work, and says whether a point goes before it. Work that is `alone`
    /// gets a point on both sides, as does work of unknown duration under a spacing by time.
    bool point_before(const Spacing& spacing, std::optional<std::chrono::nanoseconds> duration, bool alone) {
        std::int64_t limit = spacing.kernels;
        std::int64_t size = 1;
        if (limit == 0) {
            limit = (spacing.time.count() != 0 ? spacing.time : default_spacing).count();
            size = duration ? duration->count() : limit;
        }
        const std::int64_t so_far = since_point_.load(std::memory_order_relaxed);
        const bool due = alone || size > limit - so_far;
        since_point_.store(alone ? full : size + (due ? 0 : so_far), std::memory_order_relaxed);
        return due;
    }

    /// Makes a point due before the next piece of work.
    void restart() { since_point_.store(full, std::memory_order_relaxed); }

private:
    static constexpr std::int64_t full = INT64_MAX;

    std::atomic<std::int64_t> since_point_{full};  ///< In the spacing's unit: pieces of work, or nanoseconds.
};

}  // namespace deft::predictor
