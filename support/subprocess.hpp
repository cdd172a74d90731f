// Runs a program from inside someone else's process, which gets no SIGCHLD for it and cannot wait for it.
#pragma once

#include <string>
#include <vector>

namespace deft {

/// With a null at its end. It points into `command`.
std::vector<char*> argv_of(std::vector<std::string>& command);

/// What the command wrote to stdout, whatever its exit status. It is searched for in PATH, runs without
/// LD_PRELOAD, and is killed after 20 s. Call it with all signals blocked. Throws SystemFault.
std::string output_of(std::vector<std::string> command);

}  // namespace deft
