#pragma once

#include <chrono>
#include <cstdint>

namespace deft::shm {

/// The host's monotonic clock, which reads the same in every time namespace.
std::chrono::nanoseconds now();

/// A time or a duration as the table stores it.
constexpr std::uint64_t to_word(std::chrono::nanoseconds time) {
    return static_cast<std::uint64_t>(time.count());
}

/// The age of a stored time. The subtraction wraps, so a damaged word cannot overflow it.
constexpr std::chrono::nanoseconds age(std::uint64_t stored, std::chrono::nanoseconds now) {
    return std::chrono::nanoseconds(static_cast<std::int64_t>(to_word(now) - stored));
}

}  // namespace deft::shm
