// Runs a program from inside someone else's process, which gets no SIGCHLD for it and cannot wait for it.
#pragma once

#include <string>
#include <vector>

namespace deft {

/// With a null at its end. It points into `command`.
std::vector<char*> argv_of(std::vector<std::string>& command);

/// Reads PATH and the rest of the environment only when it is made, so that a thread of Deft's can run it
/// while the application calls setenv.
class Program {
public:
    explicit Program(std::string name);

    /// What it wrote to stdout, whatever its exit status. It runs without LD_PRELOAD, and is killed after
    /// 20 s. Call it with all signals blocked. Throws like read_file().
    [[nodiscard]] std::string output(std::vector<std::string> arguments) const;

private:
    [[nodiscard]] std::string find() const;

    std::string name_;
    std::string folders_ = "/bin:/usr/bin";  ///< Without PATH, as for execvp.
    std::vector<std::string> environment_;
};

/// The same for a command that is run once.
std::string output_of(std::vector<std::string> command);

}  // namespace deft
