// The values that options give, and that the scheduler, the predictor and the table work with.
#pragma once

#include <chrono>
#include <cstdint>

namespace deft {

enum class Mode : std::uint8_t { automatic, gate, sync, off };

/// The distance between preemption points. With both fields zero, Deft chooses.
struct Spacing {
    std::uint32_t kernels = 0;
    std::chrono::nanoseconds time{0};

    bool operator==(const Spacing&) const = default;
};

/// The deadline for one request: a time, or a factor of its undisturbed latency. With both zero, none.
struct Deadline {
    std::chrono::nanoseconds time{0};
    double factor = 0;

    static constexpr std::chrono::minutes longest{71};  ///< The table counts microseconds in 32 bits.
    static constexpr double largest_factor = 1000;

    bool operator==(const Deadline&) const = default;
};

/// An amount of device memory: bytes, or a fraction of the device's. With both zero, none.
struct MemorySize {
    std::uint64_t bytes = 0;
    double fraction = 0;

    /// In bytes, on a device with that much; 0 for none.
    [[nodiscard]] std::uint64_t of(std::uint64_t device_bytes) const {
        return bytes != 0 ? bytes : static_cast<std::uint64_t>(fraction * static_cast<double>(device_bytes));
    }
    bool operator==(const MemorySize&) const = default;
};

}  // namespace deft
