#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/quiet_write.hpp"
#include "support/text.hpp"

namespace deft::cli {

enum class ExitCode : std::uint8_t {
    success = 0,
    failure = 1,
    usage = 2,
    cannot_execute = 126,
    not_found = 127
};

/// Ends the command with a message and an exit code.
class Failure : public std::runtime_error {
public:
    Failure(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

    ExitCode code() const { return code_; }

private:
    ExitCode code_;
};

/// Ends the command with an exit code that its output has explained already.
struct QuietExit : std::exception {
    explicit QuietExit(int exit_code) : code(exit_code) {}

    int code;
};

/// One line on stderr. Messages quote names and paths, so all of it is made safe for the terminal.
inline void complain(std::string_view message) {
    write_to_stderr(fmt::format("deft: {}\n", printable(message)), std::chrono::seconds(1));
}

}  // namespace deft::cli
