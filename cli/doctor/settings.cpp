#include <fmt/format.h>

#include <cstdlib>

#include "cli/doctor/checks.hpp"
#include "config/config_file.hpp"
#include "config/option_table.hpp"
#include "config/own_lines.hpp"
#include "config/values.hpp"

namespace deft::cli::doctor {
namespace {

/// The default, the file and the environment, in that order.
Setting last_given(const OptionSpec& option, const std::vector<OwnLine>& lines,
                   const std::string& variable_source) {
    Setting setting{option.variable, std::string(option.default_text), "default"};
    // An empty or wrong value leaves the one before it in place.
    const auto offer = [&](std::string_view value, const std::string& source, bool is_wrong) {
        if (!is_wrong && !bare_value(value).empty()) {
            setting = {option.variable, std::string(bare_value(value)), source};
        }
    };
    Options unused;
    for (const auto& [line, audience] : lines) {
        if (line->name == option.variable) {
            offer(line->value, line->place, apply_default(*line, unused).has_value());
        }
    }
    if (const char* value = std::getenv(std::string(option.variable).c_str());
        value != nullptr && !option.is_file_only()) {
        offer(value, variable_source, apply_option(option, option.variable, value, unused).has_value());
    }
    return setting;
}

}  // namespace

std::vector<Setting> trace_settings(const Options& options, bool dir_from_flag) {
    const ConfigFile file =
        read_config(options.config.empty() ? system_config_path : options.config, Presence::optional);
    OwnAccounts accounts(options.name_space);
    const std::vector<OwnLine> lines = own_lines(file.lines, accounts);
    std::vector<Setting> settings;
    for (const OptionSpec& option : option_table()) {
        const bool is_dir = option.variable == "DEFT_DIR";
        Setting setting = last_given(option, lines, is_dir && dir_from_flag ? "flag" : "environment");
        if (is_dir || option.variable == "DEFT_PROFILE_DIR") {
            setting.value = is_dir ? options.dir : options.profile_dir;
        } else if (option.variable == "DEFT_USAGE_DIR" && !options.usage_dir.empty()) {
            setting.value = options.usage_dir;
        } else if (option.variable == "DEFT_PRIORITY" && options.priority == options.ceilings.priority &&
                   options.priority < Ceilings().priority) {
            setting.value += fmt::format(", and at most {} for this user", options.priority);
        }
        settings.push_back(std::move(setting));
    }
    return settings;
}

void check_settings(const LoadedOptions& loaded, Findings& findings) {
    const std::size_t before = findings.size();
    for (const auto* errors : {&loaded.errors, &loaded.config_errors}) {
        for (const std::string& error : *errors) {
            findings.push_back({"settings", Verdict::failed, error, "correct it, or remove it"});
        }
    }
    for (const auto* warnings : {&loaded.warnings, &loaded.overruled}) {
        for (const std::string& warning : *warnings) {
            findings.push_back({"settings", Verdict::warning, warning, "correct it, or remove it"});
        }
    }
    if (const Options& options = loaded.options;
        options.bound && options.shares.on && options.ceilings.priority == Ceilings().priority) {
        findings.push_back({"settings", Verdict::warning,
                            "this user has a share, but may take any priority, which beats a share",
                            fmt::format("add DEFT_MAX_PRIORITY=normal to {}", system_config_path)});
    }
    if (loaded.options.mode == Mode::off) {
        findings.push_back(
            {"settings", Verdict::warning, "DEFT_MODE is off, so Deft does nothing", "unset it"});
    }
    if (findings.size() == before) {
        findings.push_back({"settings", Verdict::ok, "all are valid"});
    }
}

}  // namespace deft::cli::doctor
