#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/log.hpp"
#include "support/quantities.hpp"

namespace deft {

constexpr const char* system_config_path = "/etc/deft.conf";

/// What that file does to a user who may not observe.
constexpr const char* why_not_observe =
    "gives this user a share, a quota, or a ceiling on compute, priority or minimum share";

/// The most that the administrator allows this user. load_options() applies the first three. The others
/// depend on the device, or on what the user holds already, so their users apply them and warn.
struct Ceilings {
    int priority = 100;
    double min_share = 1;
    std::optional<double> weight;
    double compute = 1;  ///< Of each GPU's time, for all of the account's processes together.
    MemorySize memory;   ///< For each process, on each device: bounds both its request and its limit.
    std::optional<std::uint32_t> exclusive_devices;  ///< For all of the user's processes together.
};

/// How the process shares a GPU with its equals. It follows from several options.
struct ShareTerms {
    bool on = false;
    AccountKind account = AccountKind::process;
    double account_weight = 1;
    double weight = 1;  ///< Within its account.
};

struct Options {
    int priority = 50;
    bool priority_given = false;
    Mode mode = Mode::automatic;
    Spacing spacing;
    Deadline slo;
    bool cut = true;
    RequestRule request;
    double min_share = 0.01;  ///< A fraction of GPU time, 0 to 1.
    std::string name;         ///< Empty when the user gave none.
    std::string dir;          ///< The table's folder, with the default filled in.
    std::string profile_dir;  ///< With the default filled in; empty if there is no home folder.
    std::string config;       ///< The file of defaults; empty for the system's.
    std::string trace;        ///< The file for a timeline, with any %p still in it; empty for none.
    std::string usage_dir;    ///< With the default filled in; empty for no record.
    bool usage_dir_given = false;
    LogLevel log = LogLevel::warn;
    bool all_opencl_devices = false;  ///< Also CPUs, and devices without a UUID.

    std::optional<AccountKind> share_by;
    std::optional<double> weight;  ///< The process's own.
    double compute_limit = 1;      ///< A fraction of GPU time, for the job.
    ShareTerms shares;
    std::string name_space;                      ///< In Kubernetes; empty elsewhere.
    std::optional<std::uint32_t> counted_group;  ///< Empty for the primary one.
    /// The system's file gives it a share, a ceiling on compute or a quota, which no option may get around.
    bool bound = false;
    /// False if that file binds it, or caps its priority or minimum share: an observer is never held.
    bool may_observe = true;

    std::uint32_t gpus = 0;  ///< How many devices to pick; 0 leaves visibility alone.
    bool exclusive = false;
    std::chrono::nanoseconds gpu_wait{0};  ///< max() for ever.
    MemorySize memory_request;
    MemorySize memory_limit;
    MemorySize memory_quota;
    bool memory_limit_unreadable = false;  ///< The limit or the quota. CUDA must then not start.
    bool swap = false;
    bool lean = false;
    std::chrono::nanoseconds park_after{0};  ///< 0 for never.
    Ceilings ceilings;
};

struct LoadedOptions {
    Options options;                         ///< A wrong value leaves its default in place.
    std::vector<std::string> errors;         ///< One for each wrong value: what it takes, and what follows.
    std::vector<std::string> config_errors;  ///< The same for the files, and for a file that cannot be read.
    std::vector<std::string> warnings;       ///< Of misspelt names, and of values lowered to a ceiling.
    std::vector<std::string> overruled;      ///< Of values that would have got around Options::bound.
};

/// Reads the DEFT_* variables of a null-terminated NAME=value array such as `environ`, over the defaults in
/// the file that it names or else in `system_config`. The ceilings in `system_config` always count.
LoadedOptions load_options(const char* const* environment,
                           const std::string& system_config = system_config_path);

/// The options alone. This is quicker, since it does not check that the users and groups in the file exist.
Options load_options_silently(const char* const* environment);

// These lower a value to its ceiling, and return a warning if they did.
std::optional<std::string> limit_priority(int& priority, const Ceilings& ceilings);
std::optional<std::string> limit_weight(double& weight, const Ceilings& ceilings);

}  // namespace deft
