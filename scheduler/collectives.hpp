// The kernels that wait for other ranks. Those of NCCL are known by name, and others are learnt when they do
// not end behind a closed gate. To tell what is running, the GPU writes a mark before such a kernel, or a
// long one, and wipes it afterwards.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

#include "predictor/kernel_profile.hpp"

namespace deft::scheduler {

/// A kernel's function and predicted duration, in the 32 bits that the GPU can write. Never 0.
struct Mark {
    static constexpr unsigned time_bits = 10;
    static constexpr std::uint32_t longest = (1U << time_bits) - 1;
    static constexpr std::chrono::microseconds unit{250};

    static Mark of(predictor::WorkKey function, std::chrono::nanoseconds time = {}) {
        const auto units = std::min<std::int64_t>(time / unit + 1, longest);
        return {static_cast<std::uint32_t>(function >> 32U) << time_bits | static_cast<std::uint32_t>(units)};
    }

    [[nodiscard]] std::uint32_t function() const { return word >> time_bits; }
    [[nodiscard]] std::chrono::nanoseconds time() const {
        return (word & longest) < longest ? std::chrono::nanoseconds(unit) * (word & longest)
                                          : std::chrono::hours(1);
    }

    std::uint32_t word = 0;
};

/// Lock-free. Relaxed: a race costs one request its catch-up.
class Collectives {
public:
    /// A mark takes the GPU about 2 µs, so shorter kernels get one only once they are known.
    static constexpr std::chrono::microseconds shortest_suspect{500};

    static bool is_named_as_one(std::string_view kernel) { return kernel.starts_with("nccl"); }

    [[nodiscard]] bool any() const { return count_.load(relaxed) != 0; }

    [[nodiscard]] bool has(Mark mark) const {
        const auto* const end = known_.begin() + std::min<std::size_t>(count_.load(relaxed), known_.size());
        return std::any_of(known_.begin(), end,
                           [mark](const auto& known) { return known.load(relaxed) == mark.function(); });
    }

    void add(Mark mark) {
        if (!has(mark)) {
            known_[count_.fetch_add(1, relaxed) % known_.size()].store(mark.function(), relaxed);
        }
    }

private:
    static constexpr auto relaxed = std::memory_order_relaxed;

    std::array<std::atomic<std::uint32_t>, 32> known_{};
    std::atomic<std::size_t> count_{0};
};

}  // namespace deft::scheduler
