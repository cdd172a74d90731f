#include "support/options.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "support/option_table.hpp"
#include "support/text.hpp"
#include "support/values.hpp"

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
    constexpr const char* system_dir = "/run/deft";
    const int saved_errno = errno;
    struct stat status {};
    const bool exists = stat(system_dir, &status) == 0 && S_ISDIR(status.st_mode);
    errno = saved_errno;
    return exists ? system_dir : "/dev/shm/deft";
}

/// Empty unless the variable holds an absolute path, which is the XDG rule.
std::string folder_in(const char* const* environment, std::string_view assignment) {
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        if (const std::string_view entry = *environment; entry.starts_with(assignment)) {
            const std::string_view path = bare_value(entry.substr(assignment.size()));
            return std::string(path.starts_with('/') ? path : "");
        }
    }
    return {};
}

std::string default_profile_dir(const char* const* environment) {
    if (const std::string cache = folder_in(environment, "XDG_CACHE_HOME="); !cache.empty()) {
        return cache + "/deft";
    }
    const std::string home = folder_in(environment, "HOME=");
    return home.empty() ? "" : home + "/.cache/deft";
}

}  // namespace

LoadedOptions load_options(const char* const* environment) {
    LoadedOptions loaded;
    loaded.options.profile_dir = default_profile_dir(environment);
    std::vector<const OptionSpec*> seen;  // Of two entries with one name the first counts, as for getenv.
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        const std::string_view entry = *environment;
        const std::size_t equals = entry.find('=');
        if (equals == std::string_view::npos) {
            continue;
        }
        const std::string_view name = entry.substr(0, equals);
        const std::string_view value = entry.substr(equals + 1);
        if (const OptionSpec* option = find_option(name)) {
            if (std::find(seen.begin(), seen.end(), option) != seen.end()) {
                continue;
            }
            seen.push_back(option);
            if (auto error = apply_option(*option, name, value, loaded.options)) {
                loaded.errors.push_back(std::move(*error));
                loaded.options.memory_limit_unreadable |= name == "DEFT_MEMORY_LIMIT";
            }
        } else if (const OptionSpec* meant = misspelt_option(name);
                   meant != nullptr && !bare_value(value).empty()) {
            loaded.warnings.push_back(fmt::format("\"{}\" is not an option and is ignored; did you mean {}?",
                                                  printable(name), meant->variable));
        }
    }
    if (loaded.options.dir.empty()) {
        loaded.options.dir = default_dir();
    }
    return loaded;
}

}  // namespace deft
