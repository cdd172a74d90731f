#include "cli/common/launch.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/preload.hpp"
#include "config/job.hpp"
#include "shm/file/clock.hpp"

namespace deft::cli {
namespace {

bool is_flag_with_value(std::string_view argument) {
    const auto table = option_table();
    return argument == output_flag || std::any_of(table.begin(), table.end(), [&](const OptionSpec& row) {
               return !row.is_file_only() && row.flag == argument && !row.is_switch();
           });
}

/// The command and its children must find the same place after changing directory.
void make_absolute(const std::string& variable, const std::filesystem::path& dir) {
    if (!dir.empty() && dir.is_relative()) {
        export_variable(variable, std::filesystem::absolute(dir));
    }
}

}  // namespace

std::vector<std::string> take_command(std::string_view subcommand, std::vector<std::string>& arguments) {
    if (arguments.empty() || arguments.front() != subcommand) {
        return {};
    }
    auto next = arguments.begin() + 1;
    while (next != arguments.end() && next->starts_with('-') && *next != "--") {
        if (next->ends_with('=') && is_flag_with_value(next->substr(0, next->size() - 1))) {
            next->pop_back();  // "--name=" has an empty value; CLI11 would take the next argument for it.
            next = arguments.insert(next + 1, "");
        } else if (is_flag_with_value(*next) && next + 1 != arguments.end() && next[1] != "--") {
            ++next;
        }
        ++next;
    }
    std::vector<std::string> command(next != arguments.end() && *next == "--" ? next + 1 : next,
                                     arguments.end());
    arguments.erase(next, arguments.end());
    return command;
}

void preload(std::string_view library_name, const Options& options) {
    make_absolute("DEFT_DIR", options.dir);
    make_absolute("DEFT_PROFILE_DIR", options.profile_dir);
    make_absolute("DEFT_USAGE_DIR", options.usage_dir);
    make_absolute("DEFT_CONFIG", options.config);
    if (std::getenv(job_variable) == nullptr) {  // Within a job, a command belongs to that.
        export_variable(job_variable, fmt::format("{}.{}", ::getpid(), shm::now().count()));
    }
    const char* preloads = std::getenv("LD_PRELOAD");
    const auto library = find_library(library_name);
    export_variable("LD_PRELOAD", with_preload(preloads != nullptr ? preloads : "", library));
}

void fail_to_run(const std::string& program, int error) {
    throw Failure(error == ENOENT ? ExitCode::not_found : ExitCode::cannot_execute,
                  fmt::format("cannot run \"{}\": {}", program, std::strerror(error)));
}

}  // namespace deft::cli
