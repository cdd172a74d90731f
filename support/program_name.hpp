#pragma once

namespace deft {

/// The last part of argv[0], as it was when the program started. Use this, and never libc's
/// program_invocation_name: a process that changes its title writes over its arguments.
const char* program_name();

}  // namespace deft
