#include "config/option_table.hpp"

#include <array>
#include <initializer_list>
#include <utility>

#include "config/values.hpp"
#include "support/device.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

using namespace std::chrono_literals;

template <typename Value>
bool store_word(std::string_view value, Value& target,
                std::initializer_list<std::pair<std::string_view, Value>> words) {
    const std::string given = lower_case(value);
    for (const auto& [word, meaning] : words) {
        if (given == word) {
            target = meaning;
            return true;
        }
    }
    return false;
}

bool store_priority(std::string_view value, Options& options) {
    if (const auto number = parse_count(value); number && *number <= 100) {
        options.priority = static_cast<int>(*number);
    } else if (!store_word(value, options.priority, {{"low", 25}, {"normal", 50}, {"high", 75}})) {
        return false;
    }
    options.priority_given = true;
    return true;
}

bool store_mode(std::string_view value, Options& options) {
    // YAML turns an unquoted `off` into `false`.
    return store_word(value, options.mode,
                      {{"auto", Mode::automatic},
                       {"gate", Mode::gate},
                       {"sync", Mode::sync},
                       {"observe", Mode::observe},
                       {"off", Mode::off},
                       {"false", Mode::off}});
}

bool store_cut(std::string_view value, Options& options) {
    return store_word(value, options.cut, {{"auto", true}, {"off", false}, {"false", false}});
}

/// Where times are mostly milliseconds, "20m" is more likely a slip than minutes.
std::optional<std::chrono::nanoseconds> parse_short_time(std::string_view value) {
    const std::string given = lower_case(value);
    return given.ends_with('m') ? std::nullopt : parse_duration(given);
}

bool store_spacing(std::string_view value, Options& options) {
    if (const auto count = parse_count(value); count && *count >= 1 && *count <= 1'000'000) {
        options.spacing = {.kernels = *count};
        return true;
    }
    if (const auto time = parse_short_time(value); time && *time >= 1us && *time <= 60s) {
        options.spacing = {.time = *time};
        return true;
    }
    return store_word(value, options.spacing, {{"auto", Spacing{}}});
}

bool store_slo(std::string_view value, Options& options) {
    const std::string given = lower_case(value);
    if (const auto time = parse_short_time(value); time && *time >= 1us && *time <= Deadline::longest) {
        options.slo = {.time = *time};
        return true;
    }
    if (const auto factor = parse_factor(given);
        factor && *factor >= 1 && *factor <= Deadline::largest_factor) {
        options.slo = {.factor = *factor};
        return true;
    }
    return store_word(value, options.slo, {{"none", Deadline{}}, {"off", Deadline{}}, {"false", Deadline{}}});
}

bool store_request(std::string_view value, Options& options) {
    using Kind = RequestRule::Kind;
    const std::size_t colon = value.find(':');
    if (colon == std::string_view::npos) {
        return store_word(value, options.request,
                          {{"auto", RequestRule{}}, {"burst", RequestRule{Kind::burst}}});
    }
    const std::string kind = lower_case(trimmed(value.substr(0, colon)));
    const std::string_view rest = bare_value(value.substr(colon + 1));
    if (const auto gap = parse_short_time(rest); kind == "gap" && gap && *gap >= 1us && *gap <= 60s) {
        options.request = {Kind::gap, *gap};
        return true;
    }
    if (kind == "nvtx" && !rest.empty()) {
        options.request = {.kind = Kind::nvtx, .range = std::string(rest)};
        return true;
    }
    return false;
}

bool store_min_share(std::string_view value, Options& options) {
    const auto share = parse_percentage(value);
    if (!share || *share > 1) {
        return false;
    }
    options.min_share = *share;
    return true;
}

bool store_share_by(std::string_view value, Options& options) {
    using enum AccountKind;
    for (const AccountKind kind : {process, job, user, group, name_space}) {
        if (const std::string given = lower_case(value); given == name_of(kind)) {
            options.share_by = kind;
            return true;
        }
    }
    return false;
}

bool store_weight(std::string_view value, Options& options) {
    const auto weight = parse_number(value);
    if (!weight || *weight < least_weight || *weight > largest_weight) {
        return false;
    }
    options.weight = weight;
    return true;
}

bool store_compute_limit(std::string_view value, Options& options) {
    if (const auto limit = parse_percentage(value); limit && *limit >= 0.01 && *limit <= 1) {
        options.compute_limit = *limit;
        return true;
    }
    return store_word(value, options.compute_limit, {{"none", 1.0}, {"off", 1.0}, {"false", 1.0}});
}

bool store_opencl_devices(std::string_view value, Options& options) {
    return store_word(value, options.all_opencl_devices, {{"gpus", false}, {"gpu", false}, {"all", true}});
}

bool store_name(std::string_view value, Options& options) {
    options.name = value;
    return true;
}

template <std::string Options::*Field>
bool store_path(std::string_view value, Options& options) {
    // Taken literally, an unexpanded ~ or $HOME, or a comment, would give the process a folder of its own.
    if (value.starts_with('~') || value.starts_with('$') || without_comment(value) != value) {
        return false;
    }
    options.*Field = value;
    return true;
}

bool store_log(std::string_view value, Options& options) {
    return store_word(value, options.log,
                      {{"off", LogLevel::off},
                       {"false", LogLevel::off},
                       {"error", LogLevel::error},
                       {"warn", LogLevel::warn},
                       {"warning", LogLevel::warn},
                       {"info", LogLevel::info},
                       {"debug", LogLevel::debug}});
}

bool is_off(std::string_view value) {
    bool off = false;
    store_word(value, off, {{"0", true}, {"false", true}, {"no", true}, {"off", true}, {"none", true}});
    return off;
}

bool store_on(std::string_view value, bool& target) {
    return store_word(value, target, {{"1", true}, {"true", true}, {"yes", true}, {"on", true}});
}

template <bool Options::*Field>
bool store_switch(std::string_view value, Options& options) {
    if (is_off(value)) {
        options.*Field = false;
        return true;
    }
    return store_on(value, options.*Field);
}

bool store_trace(std::string_view value, Options& options) {
    bool on = false;  // Such a value was not meant as a file's name.
    return !store_on(value, on) && store_path<&Options::trace>(is_off(value) ? "" : value, options);
}

bool store_usage_dir(std::string_view value, Options& options) {
    bool on = false;
    if (store_on(value, on) || !store_path<&Options::usage_dir>(is_off(value) ? "" : value, options)) {
        return false;
    }
    options.usage_dir_given = true;
    return true;
}

bool store_gpu(std::string_view value, Options& options) {
    constexpr std::string_view several = "auto:";
    const std::string given = lower_case(value);
    const auto count =
        given.starts_with(several) ? parse_count(bare_value(value.substr(several.size()))) : std::nullopt;
    if (count && *count >= 1 && *count <= 64) {
        options.gpus = *count;
        return true;
    }
    // Not 0, which would be taken for the first GPU.
    return store_word(value, options.gpus, {{"auto", 1U}, {"off", 0U}, {"false", 0U}});
}

bool store_gpu_wait(std::string_view value, Options& options) {
    if (const auto time = is_off(value) ? 0ns : parse_duration(lower_case(value))) {
        options.gpu_wait = *time;
        return true;
    }
    return store_word(value, options.gpu_wait, {{"forever", std::chrono::nanoseconds::max()}});
}

bool store_park_after(std::string_view value, Options& options) {
    const std::string given = lower_case(value);
    const bool never = is_off(given) || given == "never";
    const auto time = never ? 0ns : parse_duration(given);
    if (!time || (*time != 0ns && *time < 100ms)) {
        return false;
    }
    options.park_after = *time;
    return true;
}

template <MemorySize Options::*Field>
bool store_memory(std::string_view value, Options& options) {
    const std::string given = lower_case(value);
    if (const auto bytes = parse_size(given); bytes && *bytes >= mebibyte) {
        options.*Field = {.bytes = *bytes};
        return true;
    }
    if (const auto fraction = parse_percentage(given); fraction && *fraction >= 0.0001 && *fraction <= 1) {
        options.*Field = {.fraction = *fraction};
        return true;
    }
    // Not 0, which could as well mean no memory at all.
    return store_word(value, options.*Field,
                      {{"none", MemorySize{}}, {"off", MemorySize{}}, {"false", MemorySize{}}});
}

/// For the options whose values never hold a #.
template <bool (*Store)(std::string_view, Options&)>
bool allow_comment(std::string_view value, Options& options) {
    return Store(without_comment(value), options);
}

constexpr std::string_view takes_switch = "1, true, yes or on; 0, false, no or off";
constexpr std::string_view takes_memory =
    "a size of at least 1MiB with its unit, such as 8GiB or 8Gi, a share of the device such as 25%, or none";

constexpr std::array table{
    OptionSpec{"DEFT_PRIORITY", "--priority", "PRIORITY", "How urgent the process is; higher wins",
               "low (25), normal (50), high (75) or a whole number from 0 to 100", "normal",
               allow_comment<store_priority>},
    OptionSpec{"DEFT_SLO", "--slo", "DEADLINE", "The deadline for one request",
               "a time from 1us to 71min such as 20ms, a factor of the undisturbed latency from 1x to 1000x "
               "such as 1.6x, or none",
               "none", allow_comment<store_slo>},
    OptionSpec{"DEFT_REQUEST", "--request", "RULE", "What one request is",
               "auto, burst, the gap between two requests from 1us to 60s such as gap:5ms, or an NVTX range "
               "such as nvtx:frame",
               "auto", allow_comment<store_request>},
    OptionSpec{"DEFT_MODE", "--mode", "MODE",
               "The kind of preemption point; observe only measures, and off turns all of Deft off",
               "auto, gate, sync, observe or off", "auto", allow_comment<store_mode>},
    OptionSpec{"DEFT_SYNC_EVERY", "--sync-every", "SPACING",
               "The spacing of preemption points of either kind",
               "auto, a number of kernels from 1 to 1000000, or a GPU time from 1us to 60s such as 200us",
               "auto", allow_comment<store_spacing>},
    OptionSpec{"DEFT_CUT", "--cut", "WHEN",
               "Cuts long matrix products while a more urgent process would gain", "auto or off", "auto",
               allow_comment<store_cut>},
    OptionSpec{"DEFT_MIN_SHARE", "--min-share", "SHARE",
               "GPU time still owed to the process while it is held",
               "a percentage from 0% to 100% with its sign, such as 10% or 0.5%", "1%",
               allow_comment<store_min_share>},
    OptionSpec{"DEFT_SHARE_BY", "", "ACCOUNT", "What shares and quotas are counted by",
               "process, job, user, group or namespace", "process", allow_comment<store_share_by>},
    OptionSpec{"DEFT_WEIGHT", "--weight", "WEIGHT",
               "Its share of GPU time among equals; setting it turns shares on",
               "a number from 0.001 to 1000, such as 3 or 0.5", "1", allow_comment<store_weight>},
    OptionSpec{"DEFT_COMPUTE_LIMIT", "--compute-limit", "SHARE",
               "The most GPU time for the job, even on an idle GPU",
               "a percentage from 1% to 100% with its sign, such as 30%, or none", "none",
               allow_comment<store_compute_limit>},
    OptionSpec{"DEFT_NAME", "--name", "NAME",
               "The label for deft status and deft set; a named process saves and reuses its profile",
               "any text", "the program's name", store_name},
    OptionSpec{"DEFT_GPU", "--gpu", "CHOICE", "Picks GPUs or MIG instances for the process",
               "auto for one, auto:N for N up to 64, or off", "off", allow_comment<store_gpu>},
    OptionSpec{"DEFT_EXCLUSIVE", "--exclusive", "", "The process has its devices alone", takes_switch, "off",
               allow_comment<store_switch<&Options::exclusive>>},
    OptionSpec{"DEFT_GPU_WAIT", "--gpu-wait", "TIME", "How long to queue for a device",
               "a time such as 30s, 10m or 1h30m, forever, or 0", "0", allow_comment<store_gpu_wait>},
    OptionSpec{"DEFT_MEMORY_REQUEST", "--memory-request", "SIZE",
               "Device memory to keep from other processes", takes_memory, "none",
               allow_comment<store_memory<&Options::memory_request>>},
    OptionSpec{"DEFT_MEMORY_LIMIT", "--memory-limit", "SIZE",
               "The most memory that the process may allocate on each device", takes_memory, "none",
               allow_comment<store_memory<&Options::memory_limit>>},
    OptionSpec{"DEFT_MEMORY_QUOTA", "", "SIZE",
               "The most memory for all of an account's processes together on each device", takes_memory,
               "none", allow_comment<store_memory<&Options::memory_quota>>},
    OptionSpec{"DEFT_SWAP", "--swap", "",
               "Its device memory may move to the host when a more urgent process needs the room",
               takes_switch, "off", allow_comment<store_switch<&Options::swap>>},
    OptionSpec{"DEFT_LEAN", "--lean", "", "Contexts reserve no stack until a kernel needs one", takes_switch,
               "off", allow_comment<store_switch<&Options::lean>>},
    OptionSpec{"DEFT_PARK_AFTER", "--park-after", "TIME",
               "How long the process may be idle before it hands all its device memory back",
               "a time of at least 100ms such as 30s, 10m or 1h30m, or never", "never",
               allow_comment<store_park_after>},
    OptionSpec{"DEFT_OPENCL_DEVICES", "--opencl-devices", "CHOICE", "The OpenCL devices that Deft manages",
               "gpus for GPUs and accelerators with a UUID, or all", "gpus",
               allow_comment<store_opencl_devices>},
    OptionSpec{"DEFT_DIR", "--dir", "DIR", "The folder of the priority tables; gates need it on tmpfs",
               "a path, with no leading ~ or $ and no trailing # comment",
               "/run/deft if it exists, else /dev/shm/deft", store_path<&Options::dir>},
    OptionSpec{"DEFT_PROFILE_DIR", "--profile-dir", "DIR", "The folder of saved profiles",
               "a path, with no leading ~ or $ and no trailing # comment",
               "$XDG_CACHE_HOME/deft, else $HOME/.cache/deft", store_path<&Options::profile_dir>},
    OptionSpec{"DEFT_USAGE_DIR", "--usage-dir", "DIR", "The folder of the usage record",
               "a path, with no leading ~ or $ and no trailing # comment; or off",
               "/var/lib/deft if it exists and DEFT_DIR is the default, else usage in the tables' folder",
               store_usage_dir},
    OptionSpec{"DEFT_CONFIG", "--config", "FILE", "The file of defaults",
               "a path, with no leading ~ or $ and no trailing # comment", "/etc/deft.conf",
               store_path<&Options::config>},
    OptionSpec{"DEFT_LOG", "--log", "LEVEL", "How much the library writes to stderr",
               "off, error, warn, info or debug", "warn", allow_comment<store_log>},
    OptionSpec{"DEFT_TRACE", "--trace", "FILE", "The file for a timeline of bursts and holds, for Perfetto",
               "a path, in which %p is the PID, with no leading ~ or $ and no trailing # comment; or off",
               "off", store_trace},
};

}  // namespace

std::span<const OptionSpec> option_table() {
    return table;
}

const OptionSpec* find_option(std::string_view variable) {
    for (const OptionSpec& option : table) {
        if (option.variable == variable) {
            return &option;
        }
    }
    return nullptr;
}

std::optional<std::string> apply_option(const OptionSpec& option, std::string_view source,
                                        std::string_view value, Options& options) {
    const std::string_view bare = bare_value(value);
    if (bare.empty() || option.store(bare, options)) {
        return std::nullopt;
    }
    return wrong_value(source, option.takes, bare);
}

std::string wrong_value(std::string_view source, std::string_view takes, std::string_view bare) {
    constexpr std::size_t longest_shown = 60;
    return fmt::format("{} takes {}, not \"{}{}\"", source, takes, printable(bare.substr(0, longest_shown)),
                       bare.size() > longest_shown ? "..." : "");
}

std::string reference_row(const OptionSpec& option) {
    const std::string flag = option.is_file_only() ? "file only" : fmt::format("`{}`", option.flag);
    return fmt::format("| `{}` | {} | {} | {} | {} |", option.variable, flag, option.meaning, option.takes,
                       option.default_text);
}

}  // namespace deft
