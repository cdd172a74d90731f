// The process's options, and the switch that turns Deft into a pass-through.
#pragma once

#include <atomic>
#include <exception>

#include "config/options.hpp"

namespace deft {

/// Read from the environment at the first call, which warns of wrong values. Valid until the process ends.
const Options& settings();

/// As they stand, without fixing them: until settings() is called, the program may still set its variables.
Options settings_so_far();

/// The same for one question, which costs next to nothing once they are fixed. False with DEFT_MODE=off.
bool settings_ask_for(bool (*feature)(const Options&));

/// For a process that will not get as far as settings(), perhaps because of a wrong value.
void warn_of_wrong_settings();

/// Set for good: by DEFT_MODE=off, after a fault, at exit, and in a forked child.
inline constinit std::atomic<bool> passing_through{false};

/// Warns once and sets `passing_through`. The watchdog then opens this process's gates.
void give_up(const char* reason) noexcept;

/// Runs Deft's share of a hook, so that no failure of it reaches the application.
template <typename Action>
void guarded(const Action& action) {
    try {
        action();
    } catch (const std::exception& error) {  // Not (...), which would swallow a thread's cancellation.
        give_up(error.what());
    }
}

}  // namespace deft
