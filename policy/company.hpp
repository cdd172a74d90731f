#pragma once

#include <chrono>

namespace deft::policy {

/// About what the driver takes to switch the GPU from one process to another.
inline constexpr std::chrono::microseconds switch_time{150};

/// How long one of several equals runs before the next. It is about one of the driver's own time slices.
inline constexpr std::chrono::milliseconds slice{2};

/// The same where they share by weight. Switches then cost about 1%, and a round is still short.
inline constexpr std::chrono::milliseconds share_slice{15};

/// The busy processes that one process may hold, and what it takes to get the GPU from them. The defaults
/// stand for a process that has no forecast yet.
struct Company {
    unsigned count = 1;
    // From the closing of their gates until this process runs.
    std::chrono::nanoseconds mean_delay = 2 * switch_time;
    std::chrono::nanoseconds long_delay = slice;
};

}  // namespace deft::policy
