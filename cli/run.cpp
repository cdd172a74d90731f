// deft run: become a command, with the library preloaded and the options in its environment.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "cli/commands.hpp"
#include "cli/failure.hpp"
#include "cli/option_flags.hpp"
#include "cli/preload.hpp"
#include "cli/reserve.hpp"

namespace deft::cli {
namespace {

bool is_flag_with_value(std::string_view argument) {
    const auto table = option_table();
    return std::any_of(table.begin(), table.end(),
                       [&](const OptionSpec& row) { return row.flag == argument && !row.is_switch(); });
}

/// CLI11 would give meanings of its own to such arguments as "[a,b]", "++" and "status".
std::vector<std::string> take_command(std::vector<std::string>& arguments) {
    if (arguments.empty() || arguments.front() != "run") {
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

[[noreturn]] void execute(std::vector<std::string> command) {
    std::vector<char*> argv;
    argv.reserve(command.size() + 1);
    for (std::string& argument : command) {
        argv.push_back(argument.data());
    }
    argv.push_back(nullptr);
    execvp(argv.front(), argv.data());
    const int error = errno;
    throw Failure(error == ENOENT ? ExitCode::not_found : ExitCode::cannot_execute,
                  fmt::format("cannot run \"{}\": {}", command.front(), std::strerror(error)));
}

/// The command and its children must find the same place after changing directory.
void make_absolute(const std::string& variable, const std::filesystem::path& dir) {
    if (!dir.empty() && dir.is_relative()) {
        export_variable(variable, std::filesystem::absolute(dir));
    }
}

void run(const OptionFlags& flags, const std::vector<std::string>& command, bool gpu_flag_given) {
    const Options options = flags.apply();
    if (command.empty()) {
        throw Failure(ExitCode::usage,
                      "run needs a command, as in: deft run --priority high -- python serve.py");
    }
    make_absolute("DEFT_DIR", options.dir);
    make_absolute("DEFT_PROFILE_DIR", options.profile_dir);
    make_absolute("DEFT_CONFIG", options.config);
    const char* preloads = std::getenv("LD_PRELOAD");
    const auto library = find_library(std::filesystem::read_symlink("/proc/self/exe"));
    export_variable("LD_PRELOAD", with_preload(preloads != nullptr ? preloads : "", library));
    reserve_for_command(options, command.front(), gpu_flag_given);
    execute(command);
}

}  // namespace

void add_run_command(CLI::App& app, std::vector<std::string>& arguments) {
    CLI::App* subcommand = app.add_subcommand("run", "Run a command under Deft");
    subcommand->footer(
        "The command follows the options, as in: deft run --priority high -- python serve.py\n"
        "Flags win over variables, and the command's children inherit both.");
    subcommand->callback(
        [subcommand, flags = OptionFlags::all(*subcommand), command = take_command(arguments)] {
            run(flags, command, subcommand->count("--gpu") > 0);
        });
}

}  // namespace deft::cli
