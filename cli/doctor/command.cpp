// deft doctor: whether Deft can work here, and how to fix what keeps it from that.
#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/monitor/monitor.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/doctor/probe.hpp"

namespace deft::cli {
namespace {

doctor::Examination examine(bool dir_from_flag) {
    const LoadedOptions loaded = load_options(environ);
    const Options& options = loaded.options;
    const Usage usage = Monitor(options.dir).read();  // Before the test of the gates becomes a neighbour.
    doctor::Examination result{{}, doctor::trace_settings(options, dir_from_flag)};
    doctor::check_settings(loaded, result.findings);
    doctor::check_preload(result.findings);
    doctor::check_table(options.dir, result.findings);
    doctor::check_containers(usage, result.findings);
    doctor::check_driver_and_gates(options, result.findings);
    doctor::check_neighbours(usage, result.findings);
    doctor::check_report_tools(result.findings);
    return result;
}

}  // namespace

void add_doctor_command(CLI::App& app) {
    CLI::App* subcommand =
        app.add_subcommand("doctor", "Check that Deft can work here, and say how to fix it");
    const CLI::Option* json = subcommand->add_flag("--json")->description("Print JSON");
    OptionFlags::only(*subcommand, "DEFT_DIR");  // Not applied: a wrong setting is a finding here.
    const CLI::Option* probe = subcommand->add_option("--probe")->expected(2)->group("");
    subcommand->callback([json, probe, dir = subcommand->get_option("--dir")] {
        if (probe->count() > 0) {
            doctor::run_probe(probe->results().front(), probe->results().back());
        }
        if (dir->count() > 0) {
            export_variable("DEFT_DIR", dir->results().back());
        }
        const doctor::Examination result = examine(dir->count() > 0);
        fmt::print("{}", json->count() > 0 ? result.json() : result.text());
        if (!result.healthy()) {
            throw QuietExit(static_cast<int>(ExitCode::failure));
        }
    });
}

}  // namespace deft::cli
