#include "cli/option_flags.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "cli/failure.hpp"

namespace deft::cli {

OptionFlags::OptionFlags(CLI::App& command, std::span<const OptionSpec> options) {
    for (const OptionSpec& option : options) {
        const std::string help = fmt::format("{} ({}).\nTakes {}.\nDefault: {}.", option.meaning,
                                             option.variable, option.takes, option.default_text);
        CLI::Option* flag = command.add_option(std::string(option.flag));
        flag->description(help)->type_name(std::string(option.placeholder))->take_last();
        flags_.emplace_back(&option, flag);
    }
}

OptionFlags OptionFlags::dir_only(CLI::App& command) {
    return {command, {find_option("DEFT_DIR"), 1}};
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
    if (!errors.empty()) {
        throw Failure(ExitCode::usage, fmt::format("{}", fmt::join(errors, "; ")));
    }
    const LoadedOptions loaded = load_options(environ);
    for (const std::string& warning : loaded.warnings) {
        complain("warning: " + warning);
    }
    return loaded.options;
}

void export_variable(const std::string& name, const std::string& value) {
    if ((value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1)) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot set " + name);
    }
}

}  // namespace deft::cli
