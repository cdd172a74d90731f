// The manual page and shell completion. Both are read off the parser, so that they list what it takes.
#pragma once

#include <span>
#include <string>

#include "cli/commands.hpp"

namespace deft::cli::help {

/// For `deft __manual`, which the build runs: deft(1), in roff.
std::string manual(const CLI::App& app);

/// For `deft __complete WORD...`, which the scripts in packaging/completion run. The words are those after
/// "deft", up to the one being typed. The first line of the answer is one of:
///   words      the other lines are candidates, each with a tab and its meaning
///   files      a path is wanted
///   command N  the last N words are the command of `run` or `report`, which the shell completes itself
std::string completions(const CLI::App& app, std::span<const std::string> words);

/// The flags and positional arguments that --help shows.
inline std::vector<const CLI::Option*> shown_options(const CLI::App& command) {
    return command.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

inline std::vector<const CLI::App*> subcommands(const CLI::App& app) {
    return app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

inline bool starts_a_command(const CLI::App& command) {
    return command.get_name() == "run" || command.get_name() == "report";
}

}  // namespace deft::cli::help
