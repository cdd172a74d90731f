#include "config/options.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "config/ceilings.hpp"
#include "config/config_file.hpp"
#include "config/option_table.hpp"
#include "config/table_dirs.hpp"
#include "config/values.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

constexpr std::string_view prefix = "deft";

/// Lower case, letters and digits only: "DEFT-Min_Share " gives "deftminshare".
std::string skeleton(std::string_view name) {
    std::string result = lower_case(name);
    std::erase_if(result, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
    return result;
}

/// Whether that many insertions, deletions, changes or swaps of neighbours turn one word into the other.
bool within_edits(std::string_view a, std::string_view b, int edits) {
    while (!a.empty() && !b.empty() && a.front() == b.front()) {
        a.remove_prefix(1);
        b.remove_prefix(1);
    }
    if (a.empty() || b.empty()) {
        return a.size() + b.size() <= static_cast<std::size_t>(edits);
    }
    if (edits == 0) {
        return false;
    }
    const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
    return within_edits(a.substr(1), b, edits - 1) || within_edits(a, b.substr(1), edits - 1) ||
           within_edits(a.substr(1), b.substr(1), edits - 1) ||
           (swapped && within_edits(a.substr(2), b.substr(2), edits - 1));
}

bool resembles(std::string_view given, const std::string& real) {
    // Two edits would turn a short name into many honest words: DEFT_HOME is no misspelt DEFT_MODE.
    constexpr std::size_t short_name = prefix.size() + 4;
    const bool cut_short = given.size() >= short_name && real.starts_with(given);
    return cut_short || given == real + "level" ||
           within_edits(given, real, real.size() > short_name ? 2 : 1);
}

const OptionSpec* misspelt_option(std::string_view name) {
    const std::string given = skeleton(name);
    if (!given.starts_with(prefix)) {
        return nullptr;
    }
    for (const OptionSpec& option : option_table()) {
        if (resembles(given, skeleton(option.variable))) {
            return &option;
        }
    }
    return nullptr;
}

const char* default_dir() {
    struct stat status {};
    const bool exists = stat(system_table_dir, &status) == 0 && S_ISDIR(status.st_mode);
    return exists ? system_table_dir : fallback_table_dir;
}

/// Of two entries with one name the first counts, as for getenv.
std::string_view value_in(const char* const* environment, std::string_view variable) {
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        if (const std::string_view entry = *environment;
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

/// A wrong value of any other option leaves its default in place.
bool stops_cuda_if_wrong(const OptionSpec& option) {
    return option.variable == "DEFT_MEMORY_LIMIT";
}

/// Records the outcome of storing `value`, which `error` is.
void note_outcome(const OptionSpec& option, std::string_view value, std::optional<std::string> error,
                  Options& options, std::vector<std::string>& errors, std::string_view consequence) {
    if (stops_cuda_if_wrong(option) && !bare_value(value).empty()) {
        options.memory_limit_unreadable = error.has_value();
    }
    if (error) {
        errors.push_back(error->append(stops_cuda_if_wrong(option) ? "" : consequence));
    }
}

std::string not_an_option(std::string_view name, const OptionSpec* meant) {
    return fmt::format("\"{}\" is not an option and is ignored{}", printable(name),
                       meant != nullptr ? fmt::format("; did you mean {}?", meant->variable) : "");
}

void store_defaults(const std::vector<ConfigLine>& lines, LoadedOptions& loaded) {
    for (const ConfigLine& line : lines) {
        if (const OptionSpec* option = find_option(line.name);
            option != nullptr && option->variable != "DEFT_CONFIG" && line.scope.empty()) {
            note_outcome(*option, line.value, apply_default(line, loaded.options), loaded.options,
                         loaded.config_errors, "; the line is skipped");
        } else if (option != nullptr) {
            loaded.warnings.push_back(fmt::format("{} is ignored; a file cannot set it{}", line.source,
                                                  line.scope.empty() ? "" : " by user or group"));
        } else if (!is_ceiling(line.name)) {
            loaded.warnings.push_back(
                fmt::format("{}: {}", line.place, not_an_option(line.name, misspelt_option(line.name))));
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
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        const std::string_view entry = *environment;
        const std::size_t equals = entry.find('=');
        const std::string_view name = entry.substr(0, equals);
        if (equals == std::string_view::npos || find_option(name) != nullptr ||
            bare_value(entry.substr(equals + 1)).empty()) {
            continue;
        }
        if (is_ceiling(name)) {
            warnings.push_back(
                fmt::format("{} is ignored; a ceiling counts only in {}", name, system_config_path));
        } else if (const OptionSpec* meant = misspelt_option(name)) {
            warnings.push_back(not_an_option(name, meant));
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
    // Defaults come from the first file. Ceilings come from both, and the system's win.
    std::vector<std::vector<ConfigLine>> files;
    if (!options.config.empty() && options.config != system_config) {
        files.push_back(lines_of(options.config, Presence::required, loaded));
    }
    files.push_back(lines_of(system_config, Presence::optional, loaded));
    store_defaults(files.front(), loaded);
    for (const auto& lines : files) {
        store_ceilings(lines, options.ceilings, loaded.config_errors);
        if (check_accounts) {
            warn_of_unknown_accounts(lines, loaded.warnings);
        }
    }
    keep_first_few(loaded.config_errors);
    keep_first_few(loaded.warnings);

    for (const OptionSpec& option : option_table()) {
        const std::string_view value = value_in(environment, option.variable);
        note_outcome(option, value, apply_option(option, option.variable, value, options), options,
                     loaded.errors, "; using the default");
    }
    warn_of_strays(environment, loaded.warnings);
    apply_ceilings(environment, loaded);
    if (options.dir.empty()) {
        options.dir = default_dir();
    }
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

LoadedOptions load_options(const char* const* environment, const std::string& system_config) {
    return load(environment, system_config, true);
}

Options load_options_silently(const char* const* environment) {
    return load(environment, system_config_path, false).options;
}

}  // namespace deft
