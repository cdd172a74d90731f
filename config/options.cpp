#include "config/options.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "config/ceilings.hpp"
#include "config/config_file.hpp"
#include "config/misspellings.hpp"
#include "config/option_table.hpp"
#include "config/own_lines.hpp"
#include "config/share_terms.hpp"
#include "config/table_dirs.hpp"
#include "config/values.hpp"
#include "support/file.hpp"
#include "support/process_environment.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

bool is_folder(const char* path) {
    struct stat status {};
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void fill_in_folders(Options& options) {
    if (options.dir.empty()) {
        options.dir = is_folder(system_table_dir) ? system_table_dir : fallback_table_dir;
    }
    if (!options.usage_dir_given) {
        // Whoever has tables of their own, as a test or a tenant does, stays out of the machine's record.
        const std::string dir = options.dir.substr(0, options.dir.find_last_not_of('/') + 1);
        const bool is_machines = dir == system_table_dir || dir == fallback_table_dir;
        options.usage_dir =
            is_machines && is_folder(system_usage_dir) ? system_usage_dir : dir + "/" + usage_folder_name;
    }
}

/// Of two entries with one name the first counts, as for getenv.
std::string_view value_in(const char* const* environment, std::string_view variable) {
    while (const char* const text = environment != nullptr ? entry_at(environment++) : nullptr) {
        if (const std::string_view entry = text;
            entry.starts_with(variable) && entry.substr(variable.size()).starts_with('=')) {
            return bare_value(entry.substr(variable.size() + 1));
        }
    }
    return {};
}

/// Empty unless the variable holds an absolute path, which is the XDG rule.
std::string folder_in(const char* const* environment, std::string_view variable) {
    const std::string_view path = value_in(environment, variable);
    return std::string(path.starts_with('/') ? path : "");
}

std::string default_profile_dir(const char* const* environment) {
    if (const std::string cache = folder_in(environment, "XDG_CACHE_HOME"); !cache.empty()) {
        return cache + "/deft";
    }
    const std::string home = folder_in(environment, "HOME");
    return home.empty() ? "" : home + "/.cache/deft";
}

std::string namespace_in(const char* const* environment) {
    const std::string mounted = read_file_or_empty("/var/run/secrets/kubernetes.io/serviceaccount/namespace");
    return lower_case(mounted.empty() ? value_in(environment, "POD_NAMESPACE") : trimmed(mounted));
}

/// A wrong value of any other option leaves its default in place.
bool stops_cuda_if_wrong(std::string_view variable) {
    return variable == "DEFT_MEMORY_LIMIT" || variable == "DEFT_MEMORY_QUOTA";
}

/// Reports the wrong lines, whomever they concern.
void check_lines(const std::vector<ConfigLine>& lines, LoadedOptions& loaded) {
    Options unused;
    for (const ConfigLine& line : lines) {
        const bool ceiling = is_ceiling(line.name);
        if (!ceiling && find_option(line.name) == nullptr) {
            loaded.warnings.push_back(fmt::format("{}: {}", line.place, not_an_option(line.name)));
        } else if (line.name == "DEFT_CONFIG") {
            loaded.warnings.push_back(fmt::format("{} is ignored; a file cannot set it", line.source));
        } else if (bare_value(line.value).empty()) {
            continue;
        } else if (parse_scope(line.scope).empty()) {
            loaded.config_errors.push_back(
                fmt::format("{0} is for nobody; write {1}.user.NAME, {1}.group.NAME or {1}.namespace.NAME",
                            line.source, line.name));
        } else if (auto error =
                       ceiling ? store_ceiling(line, unused.ceilings) : apply_default(line, unused)) {
            loaded.config_errors.push_back(
                error->append(stops_cuda_if_wrong(line.name) ? "" : "; the line is skipped"));
        }
    }
}

/// Ceilings, and the options that only a file can set. True if the quota that should count is wrong.
bool store_terms(const std::vector<OwnLine>& lines, Options& options, bool quota_unreadable) {
    for (const auto& [line, audience] : lines) {
        if (is_ceiling(line->name)) {
            store_ceiling(*line, options.ceilings);
        } else if (find_option(line->name)->is_file_only()) {
            const bool wrong = apply_default(*line, options).has_value();
            quota_unreadable = stops_cuda_if_wrong(line->name) ? wrong : quota_unreadable;
        }
    }
    return quota_unreadable;
}

/// The other options, once the account is chosen.
void store_defaults(const std::vector<OwnLine>& lines, Options& options) {
    for (const OwnLine& own : lines) {
        if (const OptionSpec* option = find_option(own.line->name);
            option != nullptr && !option->is_file_only() && !weighs_account(own, options.shares.account)) {
            const bool wrong = apply_default(*own.line, options).has_value();
            if (stops_cuda_if_wrong(option->variable)) {
                options.memory_limit_unreadable = wrong;
            }
        }
    }
}

void store_variables(const char* const* environment, LoadedOptions& loaded) {
    for (const OptionSpec& option : option_table()) {
        const std::string_view value = value_in(environment, option.variable);
        if (value.empty() || option.is_file_only()) {
            continue;
        }
        auto error = apply_option(option, option.variable, value, loaded.options);
        const bool stops_cuda = stops_cuda_if_wrong(option.variable);
        if (stops_cuda) {
            loaded.options.memory_limit_unreadable = error.has_value();
        }
        if (error) {
            loaded.errors.push_back(error->append(stops_cuda ? "" : "; using the default"));
        }
    }
}

/// Another program's file, named by mistake, would otherwise flood the output of every process.
void keep_first_few(std::vector<std::string>& messages) {
    constexpr std::size_t few = 5;
    if (const std::size_t count = messages.size(); count > few) {
        messages.resize(few);
        messages.back() += fmt::format(" (and {} more lines)", count - few);
    }
}

void warn_of_strays(const char* const* environment, std::vector<std::string>& warnings) {
    while (const char* const text = environment != nullptr ? entry_at(environment++) : nullptr) {
        const std::string_view entry = text;
        const std::size_t equals = entry.find('=');
        const std::string_view name = entry.substr(0, equals);
        if (equals == std::string_view::npos || bare_value(entry.substr(equals + 1)).empty()) {
            continue;
        }
        const OptionSpec* option = find_option(name);
        if (is_ceiling(name) || (option != nullptr && option->is_file_only())) {
            warnings.push_back(fmt::format("{} is ignored; {} counts only in {}", name,
                                           option == nullptr ? "a ceiling" : "it", system_config_path));
        } else if (option == nullptr && misspelt_option(name) != nullptr) {
            warnings.push_back(not_an_option(name));
        }
    }
}

/// Warns only of a value from the environment, since the user did not ask for a default.
void apply_ceilings(const char* const* environment, LoadedOptions& loaded) {
    Options& options = loaded.options;
    if (auto warning = limit_priority(options.priority, options.ceilings);
        warning && !value_in(environment, "DEFT_PRIORITY").empty()) {
        loaded.warnings.push_back(std::move(*warning));
    }
    if (options.min_share > options.ceilings.min_share && !value_in(environment, "DEFT_MIN_SHARE").empty()) {
        loaded.warnings.push_back(
            fmt::format("the minimum share {:g}% is lowered to {:g}%, this user's DEFT_MAX_MIN_SHARE",
                        options.min_share * 100, options.ceilings.min_share * 100));
    }
    options.min_share = std::min(options.min_share, options.ceilings.min_share);
    if (auto warning = options.weight ? limit_weight(*options.weight, options.ceilings) : std::nullopt;
        warning && !value_in(environment, "DEFT_WEIGHT").empty()) {
        loaded.warnings.push_back(std::move(*warning));
    }
}

/// What the system's file alone gives this process.
Options administrators_options(const std::vector<OwnLine>& lines, const std::string& name_space) {
    Options options;
    options.name_space = name_space;
    const bool quota_unreadable = store_terms(lines, options, false);
    choose_account(lines, options);
    store_defaults(lines, options);
    options.bound = options.shares.on || options.ceilings.compute < 1 || quota_unreadable ||
                    options.memory_quota != MemorySize{};
    options.may_observe = options.mode == Mode::observe ||
                          (!options.bound && options.ceilings.priority == Ceilings{}.priority &&
                           options.ceilings.min_share >= 1);
    if (std::ranges::none_of(lines,
                             [](const OwnLine& own) { return own.line->name == "DEFT_MAX_MIN_SHARE"; })) {
        options.ceilings.min_share =
            options.min_share;  // Or a low priority with a large one would beat a share.
    }
    fill_in_folders(options);
    return options;
}

/// Takes back each value with which a process could leave the table, the record or its points.
void bind(const Options& given, LoadedOptions& loaded) {
    Options& options = loaded.options;
    const auto overrule = [&](std::string_view variable, auto Options::*field) {
        if (std::exchange(options.*field, given.*field) != given.*field) {
            loaded.overruled.push_back(fmt::format(
                "{} is ignored, since {} gives this user a share, a ceiling on compute or a quota", variable,
                system_config_path));
        }
    };
    options.bound = true;
    options.ceilings.min_share = std::min(options.ceilings.min_share, given.ceilings.min_share);
    if (options.mode == Mode::off) {
        overrule("DEFT_MODE", &Options::mode);
    }
    if (options.spacing != Spacing{}) {
        overrule("DEFT_SYNC_EVERY", &Options::spacing);
    }
    // A container may have the folders under other names.
    if (is_folder(given.dir.c_str())) {
        overrule("DEFT_DIR", &Options::dir);
        options.usage_dir = options.usage_dir_given ? options.usage_dir : given.usage_dir;
        overrule("DEFT_USAGE_DIR", &Options::usage_dir);
    }
}

std::vector<ConfigLine> lines_of(const std::string& path, Presence presence, LoadedOptions& loaded) {
    ConfigFile file = read_config(path, presence);
    loaded.config_errors.insert(loaded.config_errors.end(), file.errors.begin(), file.errors.end());
    return std::move(file.lines);
}

LoadedOptions load(const char* const* environment, const std::string& system_config, bool check_accounts) {
    const int saved_errno = errno;
    LoadedOptions loaded;
    Options& options = loaded.options;
    options.profile_dir = default_profile_dir(environment);

    // A wrong value is reported below, with the other variables.
    apply_option(*find_option("DEFT_CONFIG"), "", value_in(environment, "DEFT_CONFIG"), options);
    const bool has_own_file = !options.config.empty() && options.config != system_config;
    const auto own_file =
        has_own_file ? lines_of(options.config, Presence::required, loaded) : std::vector<ConfigLine>{};
    const auto system_file = lines_of(system_config, Presence::optional, loaded);
    for (const auto* lines : {&own_file, &system_file}) {
        check_lines(*lines, loaded);
        if (check_accounts) {
            warn_of_unknown_accounts(*lines, loaded.warnings);
        }
    }
    keep_first_few(loaded.config_errors);
    keep_first_few(loaded.warnings);

    options.name_space = namespace_in(environment);
    OwnAccounts accounts(options.name_space);
    const std::vector<OwnLine> own = own_lines(own_file, accounts);
    const std::vector<OwnLine> system = own_lines(system_file, accounts);
    const std::vector<OwnLine>& defaults = has_own_file ? own : system;
    const Options given = administrators_options(system, options.name_space);

    // Terms come from both files, and the system's win. Another file cannot change the account that they
    // count.
    const bool quota_unreadable = store_terms(system, options, store_terms(own, options, false));
    options.share_by = given.bound ? given.share_by : options.share_by;
    choose_account(given.bound ? system : defaults, options);
    store_defaults(defaults, options);
    store_variables(environment, loaded);
    options.memory_limit_unreadable = options.memory_limit_unreadable || quota_unreadable;
    warn_of_strays(environment, loaded.warnings);
    fill_in_folders(options);
    if (given.bound) {
        bind(given, loaded);
    }
    options.may_observe = given.may_observe;
    if (options.mode == Mode::observe && !options.may_observe) {
        options.mode = Mode::automatic;
        loaded.overruled.push_back(
            fmt::format("DEFT_MODE=observe is ignored, since {} {}", system_config_path, why_not_observe));
    }
    apply_ceilings(environment, loaded);
    add_own_weight(options);
    errno = saved_errno;
    return loaded;
}

}  // namespace

std::optional<std::string> limit_priority(int& priority, const Ceilings& ceilings) {
    if (priority <= ceilings.priority) {
        return std::nullopt;
    }
    return fmt::format("the priority {} is lowered to {}, this user's DEFT_MAX_PRIORITY",
                       std::exchange(priority, ceilings.priority), ceilings.priority);
}

std::optional<std::string> limit_weight(double& weight, const Ceilings& ceilings) {
    const double most = ceilings.weight.value_or(largest_weight);
    if (weight <= most) {
        return std::nullopt;
    }
    return fmt::format("the weight {:g} is lowered to {:g}, this user's DEFT_MAX_WEIGHT",
                       std::exchange(weight, most), most);
}

LoadedOptions load_options(const char* const* environment, const std::string& system_config) {
    return load(environment, system_config, true);
}

Options load_options_silently(const char* const* environment) {
    return load(environment, system_config_path, false).options;
}

}  // namespace deft
