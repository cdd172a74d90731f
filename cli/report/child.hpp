#pragma once

#include <string>
#include <vector>

namespace deft::cli {

struct Outcome {
    int exit_code = 0;  ///< As a shell gives it: 128 and the signal's number, if one ended the command.
    double seconds = 0;
};

/// Runs the command to its end, and passes on the signals that ask this process to end. Throws Failure if it
/// cannot be started.
Outcome run_child(std::vector<std::string> command, bool stdout_to_stderr);

}  // namespace deft::cli
