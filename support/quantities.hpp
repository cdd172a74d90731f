// The values that options give, and that the scheduler, the predictor and the table work with.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace deft {

enum class Mode : std::uint8_t { automatic, gate, sync, observe, off };

/// What shares, limits and quotas are counted by. The table holds these numbers.
enum class AccountKind : std::uint8_t { process, job, user, group, name_space };

/// As DEFT_SHARE_BY takes it.
constexpr std::string_view name_of(AccountKind kind) {
    constexpr std::array names{"process", "job", "user", "group", "namespace"};
    return names[static_cast<std::size_t>(kind) % names.size()];
}

/// Whether the administrator gives such an account its weight. A process or a job brings its own.
constexpr bool is_set_by_administrator(AccountKind kind) {
    return kind != AccountKind::process && kind != AccountKind::job;
}

inline constexpr double least_weight = 0.001;  ///< The table counts thousandths.
inline constexpr double largest_weight = 1000;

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

/// What one request is.
struct RequestRule {
    enum class Kind : std::uint8_t { automatic, burst, gap, nvtx };

    Kind kind = Kind::automatic;
    std::chrono::nanoseconds gap{0};  ///< The shortest one between two requests.
    std::string range{};              ///< The name of the NVTX range.

    bool operator==(const RequestRule&) const = default;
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
