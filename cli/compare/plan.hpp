// The programs that deft compare runs, and the scenarios in which it measures them.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"

namespace deft::cli::compare {

struct Program {
    bool urgent = false;
    std::string command;  ///< For the shell.
    std::string name{};
    bool named = false;  ///< By the user, so that the name is a setting.
    int priority = 0;
    Deadline slo{};
    std::string log{};
};

/// The settings of one program that differ between scenarios.
struct Choice {
    Spacing spacing{};
    Deadline slo{};
};

struct Scenario {
    std::string id;
    std::string title;
    std::string meaning;
    // For each program, in a scenario under Deft.
    std::vector<Choice> choices{};
    std::vector<std::string> commands{};  ///< That start it so. Safe for a terminal.
};

// Places in the list of scenarios. All from `first_deft` on are under Deft.
inline constexpr std::size_t alone = 0;
inline constexpr std::size_t time_sliced = 1;
inline constexpr std::size_t first_deft = 2;
inline constexpr std::size_t most_scenarios = 5;

/// What a program's predictor says under the first settings. Zero means unknown.
struct Hint {
    std::chrono::nanoseconds spacing{0};
    std::chrono::nanoseconds p99_delay{0};  ///< That it causes an urgent program.
    std::chrono::nanoseconds latency{0};    ///< Of its own request, undisturbed.
};

/// Names the programs that have no name after their commands, and makes those names differ.
void name_programs(std::vector<Program>& programs);

/// The mode of the scenarios under Deft. `defaults` are the options of a `deft run` without flags.
Mode scheduled_mode(const Options& defaults);

/// The flags with which `deft run` gives the program these settings.
std::vector<std::string> run_flags(const Program& program, const Choice& choice, const Options& defaults);

std::vector<Scenario> plan_scenarios(const std::vector<Program>& programs, const std::vector<Hint>& hints,
                                     const Options& defaults);

}  // namespace deft::cli::compare
