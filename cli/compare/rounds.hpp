// Starts the programs, waits for them to warm up, and measures them in rounds.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cli/compare/comparison.hpp"

namespace deft::cli::compare {

/// Times are in seconds.
struct Experiment {
    std::vector<Program> programs;
    std::vector<std::string> loads;  ///< Commands that send requests.
    std::string logs;                ///< A folder.
    Options defaults;                ///< Those of a `deft run` without flags.
    std::size_t rounds = 5;
    double duration = 100;  ///< Of all rounds together.
    double least_warm_up = 0;
    double timeout = 300;  ///< For the warm-up.
};

/// Gives the windows and the notes, but no figures yet. No process of a command is left afterwards. Throws
/// Failure, or QuietExit after a signal.
Comparison run_rounds(const Experiment& experiment);

}  // namespace deft::cli::compare
