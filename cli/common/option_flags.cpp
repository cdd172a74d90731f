#include "cli/common/option_flags.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "cli/common/failure.hpp"
#include "config/config_file.hpp"
#include "config/values.hpp"

namespace deft::cli {
namespace {

constexpr std::string_view running_modes = "auto, gate, sync or observe";

}  // namespace

OptionFlags::OptionFlags(CLI::App& command, std::span<const OptionSpec> options, bool starts_program)
    : starts_program_(starts_program) {
    for (const OptionSpec& option : options) {
        if (option.is_file_only()) {
            continue;
        }
        const std::string help = fmt::format("{} ({}).\nTakes {}.\nDefault: {}.", option.meaning,
                                             option.variable, option.takes, option.default_text);
        CLI::Option* flag = option.is_switch() ? command.add_flag(std::string(option.flag))
                                               : command.add_option(std::string(option.flag));
        flag->description(help)->type_name(std::string(option.placeholder))->take_last();
        flags_.emplace_back(&option, flag);
    }
}

OptionFlags OptionFlags::all(CLI::App& command) {
    return {command, option_table(), true};
}

OptionFlags OptionFlags::only(CLI::App& command, std::string_view variable) {
    return {command, {find_option(variable), 1}, false};
}

OptionFlags OptionFlags::with(CLI::App& command, std::string_view variable) && {
    flags_.push_back(only(command, variable).flags_.front());
    return std::move(*this);
}

Options OptionFlags::apply() const {
    std::vector<std::string> errors;
    for (const auto& [option, flag] : flags_) {
        const std::string variable(option->variable);
        const bool flag_given = flag->count() > 0;
        if (flag_given) {
            export_variable(variable, flag->results().back());
        }
        if (const char* value = std::getenv(variable.c_str())) {
            Options unused;
            if (auto error =
                    apply_option(*option, flag_given ? option->flag : option->variable, value, unused)) {
                errors.push_back(std::move(*error));
            }
        }
    }
    LoadedOptions loaded = load_options(environ);
    for (const auto& [option, flag] : flags_) {
        if (!starts_program_ && flag->count() > 0) {  // The administrator's file binds programs, not readers.
            apply_option(*option, option->flag, flag->results().back(), loaded.options);
        }
    }
    if (starts_program_ && !loaded.options.config.empty()) {
        if (const ConfigFile file = read_config(loaded.options.config, Presence::required); !file.readable) {
            errors.push_back(file.errors.front());
        }
    }
    if (!errors.empty()) {
        throw Failure(ExitCode::usage, fmt::format("{}", fmt::join(errors, "; ")));
    }
    // The user may be unable to correct the file, and its other lines still count.
    for (const auto* messages : {&loaded.config_errors, &loaded.warnings}) {
        for (const std::string& message : *messages) {
            complain("warning: " + message);
        }
    }
    return loaded.options;
}

ValueFlag::ValueFlag(CLI::App& command, const std::string& names, std::string_view variable,
                     std::string_view meaning)
    : option_(find_option(variable)), flag_(command.add_option(names)) {
    const std::string_view takes = variable == "DEFT_MODE" ? running_modes : option_->takes;
    flag_->description(fmt::format("{}.\nTakes {}.", meaning, takes));
    flag_->type_name(std::string(option_->placeholder));
}

ValueFlag ValueFlag::repeatable() && {
    flag_->take_all();
    return *this;
}

Options ValueFlag::parse(const std::string& value) const {
    if (bare_value(value).empty()) {
        throw Failure(ExitCode::usage,
                      fmt::format("{} is empty; it takes {}", flag_->get_name(), option_->takes));
    }
    Options options;
    if (const auto error = apply_option(*option_, flag_->get_name(), value, options)) {
        throw Failure(ExitCode::usage, *error);
    }
    return options;
}

std::optional<Mode> ValueFlag::read_mode() const {
    const auto mode = read(&Options::mode);
    if (mode == Mode::off) {
        throw Failure(ExitCode::usage, fmt::format("{} takes {} here; off is only for starting a process",
                                                   flag_->get_name(), running_modes));
    }
    return mode;
}

void export_variable(const std::string& name, const std::string& value) {
    if ((value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1)) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot set " + name);
    }
}

}  // namespace deft::cli
