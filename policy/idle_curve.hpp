#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace deft::policy {

/// A time for each launch of a stretch of any length, in a fixed amount of memory. A long stretch keeps only
/// every second, fourth or eighth launch, and so on.
class IdleCurve {
public:
    /// Call it for every launch, in order.
    void add(std::uint64_t launch, std::chrono::nanoseconds time);

    /// The time of this launch, or of the next one that was kept. It is 0 past the end.
    [[nodiscard]] std::chrono::nanoseconds at(std::uint64_t launch) const;

    /// `seen` has the idle time before each launch, of `total` in all. This curve moves towards the idle time
    /// that was left after each: down at once and up slowly, since too much would delay a request.
    void learn_time_left(const IdleCurve& seen, std::chrono::nanoseconds total);

private:
    static constexpr std::size_t capacity = 128;

    std::array<std::chrono::nanoseconds, capacity> times_{};
    std::size_t count_ = 0;
    std::uint64_t stride_ = 1;
};

}  // namespace deft::policy
