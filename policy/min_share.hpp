// The minimum share: when a held process is owed GPU time, and how it is paid out in turns.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>

namespace deft::policy {

/// A turn ends after this much work. With the work up to the next point, that makes about 2 ms: one of the
/// driver's time slices.
inline constexpr std::chrono::microseconds turn_work{1500};

/// A turn also ends after this long. The urgent process may use up its own time slice first.
inline constexpr std::chrono::milliseconds longest_turn{6};

/// A turn that is still open after this long belongs to a dead or stopped process.
inline constexpr std::chrono::milliseconds abandoned_turn{20};

/// What a turn counts as. An open gate disturbs the urgent process even when little gets done behind it.
std::chrono::nanoseconds turn_charge(std::chrono::nanoseconds work, std::chrono::nanoseconds length);

/// The time from the start of one turn to the start of the next that makes turns add up to `share` (> 0).
std::chrono::nanoseconds turn_period(std::chrono::nanoseconds charge, double share);

/// One process's running totals at one moment.
struct Usage {
    std::chrono::nanoseconds at{0};
    std::chrono::nanoseconds work{0};     ///< GPU time that it has had.
    std::chrono::nanoseconds waiting{0};  ///< Time that it was held, or ran only by turns.
};

/// Remembers one process's usage over the last second.
class ShareLedger {
public:
    void record(const Usage& usage);

    /// True if the process spent much of the last second waiting, and got less than `share` of it.
    /// A process that merely had nothing to do is owed nothing.
    [[nodiscard]] bool owed(double share) const;

private:
    static constexpr std::chrono::milliseconds step{50};
    static constexpr std::size_t steps = 21;

    std::array<Usage, steps> history_{};
    std::size_t recorded_ = 0;
    Usage latest_;
};

}  // namespace deft::policy
