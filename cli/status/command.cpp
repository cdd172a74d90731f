// deft status: who is on each GPU, and what Deft is doing with them.
#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/status/format.hpp"

namespace deft::cli {
namespace {

void show_status(const Options& options, bool as_json) {
    const Survey survey = take_survey(options.dir);
    fmt::print("{}", as_json ? status_json(survey) : status_text(survey));
    if (survey.problems.empty()) {
        return;
    }
    std::fflush(stdout);
    for (const std::string& problem : survey.problems) {
        complain(problem);
    }
    throw Failure(ExitCode::failure, "the status leaves out the tables that could not be read");
}

}  // namespace

void add_status_command(CLI::App& app) {
    CLI::App* subcommand = app.add_subcommand("status", "Show the processes on each GPU");
    CLI::Option* json = subcommand->add_flag("--json");
    json->description("Print JSON, with more counters than the table");
    subcommand->callback([json, flags = OptionFlags::only(*subcommand, "DEFT_DIR")] {
        show_status(flags.apply(), json->count() > 0);
    });
}

}  // namespace deft::cli
