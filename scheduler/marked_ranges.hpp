// The ranges that the application has marked as requests, for DEFT_REQUEST=nvtx:NAME.
#pragma once

#include <atomic>
#include <cstdint>

namespace deft::scheduler {

/// Ranges that overlap count as one. Lock-free. Relaxed: a launch sees the ranges of its own thread in order.
class MarkedRanges {
public:
    void begin() {
        for (std::uint64_t seen = word_.load(std::memory_order_relaxed); !word_.compare_exchange_weak(
                 seen, seen + 1 + (seen % one_range == 0 ? one_range : 0), std::memory_order_relaxed);) {
        }
    }

    /// An end with no beginning is ignored.
    void end() {
        for (std::uint64_t seen = word_.load(std::memory_order_relaxed);
             seen % one_range != 0 &&
             !word_.compare_exchange_weak(seen, seen - 1, std::memory_order_relaxed);) {
        }
    }

    /// The number of the range that is open, from 1; or 0.
    [[nodiscard]] std::uint64_t current() const {
        const std::uint64_t word = word_.load(std::memory_order_relaxed);
        return word % one_range != 0 ? word / one_range : 0;
    }

private:
    static constexpr std::uint64_t one_range = 1U << 24U;  ///< The bits below count those that are open.

    std::atomic<std::uint64_t> word_{0};
};

/// For all of the process's GPUs.
inline constinit MarkedRanges marked_ranges;

}  // namespace deft::scheduler
