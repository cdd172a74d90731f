// Values as the subcommands print them.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "config/options.hpp"

namespace deft::cli {

// These give text that the option reads back as the same value.
std::string_view mode_text(Mode mode);
std::string spacing_text(const Spacing& spacing);
std::string deadline_text(const Deadline& deadline);

/// "1.250ms": one unit throughout, so that a column of them can be compared.
std::string milliseconds_text(std::chrono::nanoseconds time);

/// "12ms", "1.5s", "2m05s".
std::string duration_text(std::chrono::nanoseconds time);

/// For a deadline below the undisturbed latency.
std::string out_of_reach_text(std::string_view who, std::chrono::nanoseconds deadline,
                              std::chrono::nanoseconds latency);

inline double in_seconds(std::chrono::nanoseconds time) {
    return std::chrono::duration<double>(time).count();
}

}  // namespace deft::cli
