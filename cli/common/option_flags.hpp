#pragma once

#include <CLI/App.hpp>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "config/option_table.hpp"

namespace deft::cli {

/// A subcommand's flags for some rows of the option table.
class OptionFlags {
public:
    /// Every option's flag, for a command that starts a program. An unreadable DEFT_CONFIG stops it.
    static OptionFlags all(CLI::App& command);

    /// The flag of one option.
    static OptionFlags only(CLI::App& command, std::string_view variable);

    /// These, and the flag of one more option.
    OptionFlags with(CLI::App& command, std::string_view variable) &&;

    /// Copies each flag that was given over its variable in the environment and returns the outcome.
    /// Throws Failure if one of these options ends up with a wrong value. Wrong lines in the file of
    /// defaults are warnings.
    Options apply() const;

private:
    OptionFlags(CLI::App& command, std::span<const OptionSpec> options, bool starts_program);

    bool starts_program_;
    std::vector<std::pair<const OptionSpec*, const CLI::Option*>> flags_;
};

/// A flag that takes the same values as an option, but whose variable plays no part.
class ValueFlag {
public:
    ValueFlag(CLI::App& command, const std::string& names, std::string_view variable,
              std::string_view meaning);

    /// `field` is the option's own. Empty if the flag was not given; throws Failure if it is wrong or empty.
    template <typename Value>
    std::optional<Value> read(Value Options::*field) const {
        return flag_->count() > 0 ? std::optional(parse(flag_->results().back()).*field) : std::nullopt;
    }

    /// Lets the flag be repeated, for read_each().
    ValueFlag repeatable() &&;

    /// As read(), for each time that it was given.
    template <typename Value>
    std::vector<Value> read_each(Value Options::*field) const {
        std::vector<Value> values;
        for (const std::string& text : flag_->results()) {
            values.push_back(parse(text).*field);
        }
        return values;
    }

    /// As read(), for a mode, which may not be `off`.
    std::optional<Mode> read_mode() const;

private:
    Options parse(const std::string& value) const;

    const OptionSpec* option_;
    CLI::Option* flag_;
};

/// An empty value unsets the variable.
void export_variable(const std::string& name, const std::string& value);

}  // namespace deft::cli
