// Each option is declared once. Its variable, flag, help text and reference row all come from here.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "config/options.hpp"

namespace deft {

struct OptionSpec {
    std::string_view variable;
    std::string_view flag;         ///< Empty if only a file can set it.
    std::string_view placeholder;  ///< Stands for the value in --help; empty for a switch.
    std::string_view meaning;
    std::string_view takes;
    std::string_view default_text;
    /// Takes a bare, non-empty value. Returns false, with `options` unchanged, if it is wrong.
    bool (*store)(std::string_view value, Options& options);

    /// Its flag needs no value.
    [[nodiscard]] bool is_switch() const { return placeholder.empty(); }
    [[nodiscard]] bool is_file_only() const { return flag.empty(); }
};

std::span<const OptionSpec> option_table();

/// Null if no option has that variable.
const OptionSpec* find_option(std::string_view variable);

/// Stores a value as it was typed; an empty one changes nothing. For a wrong one it returns a message
/// that names `source` (the variable or flag) and what it takes.
std::optional<std::string> apply_option(const OptionSpec& option, std::string_view source,
                                        std::string_view value, Options& options);

/// That message, for a value that is no option's.
std::string wrong_value(std::string_view source, std::string_view takes, std::string_view bare);

/// The option's row in the Markdown table of docs/configuration.md.
std::string reference_row(const OptionSpec& option);

}  // namespace deft
