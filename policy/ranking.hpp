// Who may run: a process is held while a more urgent one is active.
#pragma once

#include <algorithm>
#include <chrono>
#include <climits>

namespace deft::policy {

inline constexpr std::chrono::milliseconds heartbeat_interval{25};

/// A process this silent is dead or stopped, and holds nobody. Four beats, so one late beat is harmless.
inline constexpr std::chrono::milliseconds stopped_after = 4 * heartbeat_interval;

/// Others keep placing points for a silent process this long, so a short stop leaves no ungated queue.
inline constexpr std::chrono::seconds forgotten_after{3};

/// `silence` is the age of a heartbeat. A beat may land just after its reader looked at the clock, but one
/// far in the future is damage, and must not count as life.
constexpr bool heard_within(std::chrono::nanoseconds silence, std::chrono::nanoseconds limit) {
    return silence < limit && silence > -forgotten_after;
}

/// Sums up the processes on one GPU, so that each one's standing takes constant time.
class Ranking {
public:
    void add(int priority, bool active, std::chrono::nanoseconds silence) {
        if (heard_within(silence, forgotten_after)) {
            highest_ = std::max(highest_, priority);
            lowest_ = std::min(lowest_, priority);
        }
        if (active && heard_within(silence, stopped_after)) {
            highest_active_ = std::max(highest_active_, priority);
        }
    }

    [[nodiscard]] bool holds(int priority) const { return highest_active_ > priority; }
    [[nodiscard]] bool has_above(int priority) const { return highest_ > priority; }
    [[nodiscard]] bool has_below(int priority) const { return lowest_ < priority; }

private:
    int highest_ = INT_MIN;
    int highest_active_ = INT_MIN;
    int lowest_ = INT_MAX;
};

}  // namespace deft::policy
