// The process's options.
#pragma once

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

}  // namespace deft
