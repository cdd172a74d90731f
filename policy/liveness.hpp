// Processes show that they are alive by a heartbeat. These limits say what a silence means.
#pragma once

#include <chrono>

namespace deft::policy {

inline constexpr std::chrono::milliseconds heartbeat_interval{25};

/// A process this silent has missed a beat.
inline constexpr std::chrono::milliseconds late_after = heartbeat_interval + std::chrono::milliseconds(5);

/// A process this silent is dead or stopped, and holds nobody. Four beats, so one late beat is harmless.
inline constexpr std::chrono::milliseconds stopped_after = 4 * heartbeat_interval;

/// Others keep placing points for a silent process this long, so a short stop leaves no ungated queue.
inline constexpr std::chrono::seconds forgotten_after{3};

/// `silence` is the age of a heartbeat. A beat may land just after its reader looked at the clock, but one
/// far in the future is damage, and must not count as life.
constexpr bool heard_within(std::chrono::nanoseconds silence, std::chrono::nanoseconds limit) {
    return silence < limit && silence > -forgotten_after;
}

}  // namespace deft::policy
