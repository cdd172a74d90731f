// The commands that deft compare starts, and the promise that none of their processes outlives it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace deft::cli::compare {

/// Returns in a new process, with a session of its own. The old one passes signals on, and ends as the new
/// one does. So someone is left to end the commands even after a SIGKILL, and Ctrl-Z leaves none paused.
void continue_in_new_session();

/// Throws QuietExit if a signal such as Ctrl-C's comes, or has come.
void sleep_unless_interrupted(std::chrono::nanoseconds time);

/// A command whose output goes to a file.
class Child {
public:
    /// Empties the file. Throws Failure.
    explicit Child(std::string log);

    /// Also after it has ended. Throws Failure.
    void start(std::vector<std::string> arguments);

    /// Empty while it runs, or has succeeded and left processes in its group. A signal gives 128 and more.
    [[nodiscard]] std::optional<int> exit_code();

    /// Prints the end of its output to stderr.
    void show_output() const;

private:
    std::string log_;
    pid_t pid_ = 0;
    std::optional<int> code_;
};

/// Asks all descendants to end, also stopped ones and orphans. Kills those that remain after a few seconds,
/// or at another signal.
void end_descendants();

}  // namespace deft::cli::compare
