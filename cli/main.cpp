#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <exception>
#include <system_error>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/help/help.hpp"

namespace deft::cli {
namespace {

void dispatch(std::vector<std::string> arguments) {
    CLI::App app("Priorities for unmodified CUDA processes that share a GPU.", "deft");
    app.set_version_flag("--version", "deft " DEFT_VERSION);
    app.require_subcommand(0, 1);
    add_run_command(app, arguments);
    add_compare_command(app);
    add_status_command(app);
    add_gpus_command(app);
    add_set_command(app);
    add_pause_commands(app);
    add_predict_command(app);
    add_top_command(app);
    add_metrics_command(app);
    add_usage_command(app);
    add_report_command(app, arguments);
    add_doctor_command(app);
    add_setup_command(app);

    if (!arguments.empty() && (arguments.front() == "__manual" || arguments.front() == "__complete")) {
        const std::string text = arguments.front() == "__manual"
                                     ? help::manual(app)
                                     : help::completions(app, std::span(arguments).subspan(1));
        std::fputs(text.c_str(), stdout);
        return;
    }

    if (!arguments.empty() && arguments.front() == "help") {
        arguments.erase(arguments.begin());
        arguments.emplace_back("--help");
    }

    std::reverse(arguments.begin(), arguments.end());  // CLI11 reads a vector from its back.
    try {
        app.parse(arguments);
    } catch (const CLI::Success& help_or_version) {
        app.exit(help_or_version);
        return;
    } catch (const CLI::ParseError& error) {
        const auto chosen = app.get_subcommands();
        throw Failure(ExitCode::usage, fmt::format("{}; see deft {}--help", error.what(),
                                                   chosen.empty() ? "" : chosen.front()->get_name() + " "));
    }
    if (app.get_subcommands().empty()) {
        std::fputs(app.help().c_str(), stderr);
        throw Failure(ExitCode::usage, "a subcommand is needed");
    }
    if (std::fflush(stdout) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }
}

}  // namespace
}  // namespace deft::cli

int main(int argc, char** argv) {
    using deft::cli::ExitCode;
    try {
        deft::cli::dispatch({argv + std::min(argc, 1), argv + argc});
        return static_cast<int>(ExitCode::success);
    } catch (const deft::cli::QuietExit& exit) {
        return exit.code;
    } catch (const deft::cli::Failure& failure) {
        deft::cli::complain(failure.what());
        return static_cast<int>(failure.code());
    } catch (const std::exception& error) {
        deft::cli::complain(error.what());
        return static_cast<int>(ExitCode::failure);
    }
}
