#pragma once

#include <string>

#include "cli/common/monitor/usage.hpp"
#include "config/options.hpp"

namespace deft::cli::top {

/// Asks for one process's new priority. It keeps to that process, however the rows move meanwhile.
class PriorityPrompt {
public:
    /// Throws std::runtime_error if the process cannot be changed by this user.
    explicit PriorityPrompt(const ProcessUse& process);

    void type(char letter);
    void erase();
    [[nodiscard]] std::string text() const;

    /// Changes it on all its GPUs, and says what happened. Throws std::runtime_error.
    [[nodiscard]] std::string apply(const Usage& usage, const Ceilings& ceilings) const;

private:
    Process target_;
    std::string typed_;
};

}  // namespace deft::cli::top
