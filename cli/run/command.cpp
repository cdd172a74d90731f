// deft run: become a command, with the library preloaded and the options in its environment.
#include <unistd.h>

#include <cerrno>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/launch.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/preload.hpp"
#include "cli/common/reserve.hpp"
#include "support/subprocess.hpp"

namespace deft::cli {
namespace {

void run(const OptionFlags& flags, std::vector<std::string> command, bool gpu_flag_given) {
    const Options options = flags.apply();
    if (command.empty()) {
        throw Failure(ExitCode::usage,
                      "run needs a command, as in: deft run --priority high -- python serve.py");
    }
    preload(main_library, options);
    reserve_for_command(options, command.front(), gpu_flag_given);
    execvp(command.front().c_str(), argv_of(command).data());
    fail_to_run(command.front(), errno);
}

}  // namespace

void add_run_command(CLI::App& app, std::vector<std::string>& arguments) {
    CLI::App* subcommand = app.add_subcommand("run", "Run a command under Deft");
    subcommand->footer(
        "The command follows the options, as in: deft run --priority high -- python serve.py\n"
        "Flags win over variables, and the command's children inherit both.");
    subcommand->callback(
        [subcommand, flags = OptionFlags::all(*subcommand), command = take_command("run", arguments)] {
            run(flags, command, subcommand->count("--gpu") > 0);
        });
}

}  // namespace deft::cli
