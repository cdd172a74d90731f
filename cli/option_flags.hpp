#pragma once

#include <CLI/App.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/option_table.hpp"

namespace deft::cli {

/// A subcommand's flags for some rows of the option table.
class OptionFlags {
public:
    OptionFlags(CLI::App& command, std::span<const OptionSpec> options);

    /// Only --dir, for the subcommands that look at the tables.
    static OptionFlags dir_only(CLI::App& command);

    /// Copies each flag that was given over its variable in the environment and returns the outcome.
    /// Throws Failure if one of these options ends up with a wrong value.
    Options apply() const;

private:
    std::vector<std::pair<const OptionSpec*, const CLI::Option*>> flags_;
};

/// An empty value unsets the variable.
void export_variable(const std::string& name, const std::string& value);

}  // namespace deft::cli
