// deft report: run a command, and say where its time went.
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/launch.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/preload.hpp"
#include "cli/common/reserve.hpp"
#include "cli/report/child.hpp"
#include "cli/report/format.hpp"
#include "cli/report/recordings.hpp"
#include "cli/report/symbols.hpp"

namespace deft::cli {
namespace {

struct ReportFlags {
    OptionFlags options;
    const CLI::Option* json;
    const CLI::Option* output;
    const CLI::Option* gpu;
};

/// Opened before the run, so that a wrong path costs no run, and emptied only when there is a report.
class OutputFile {
public:
    explicit OutputFile(std::string path)
        : path_(std::move(path)), file_(std::fopen(path_.c_str(), "ae"), std::fclose) {
        if (!file_) {
            throw Failure(ExitCode::usage, fmt::format("cannot write {}: {}; give --output another path",
                                                       path_, std::strerror(errno)));
        }
    }

    void write(const std::string& text) const {
        // A pipe or a terminal cannot be emptied, and need not be.
        if ((ftruncate(fileno(file_.get()), 0) != 0 && errno != EINVAL) ||
            std::fputs(text.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) {
            const int error = errno;
            std::fputs(text.c_str(), stdout);
            throw Failure(ExitCode::failure, fmt::format("cannot write {}: {}; the report went to stdout",
                                                         path_, std::strerror(error)));
        }
    }

private:
    std::string path_;
    std::unique_ptr<FILE, int (*)(FILE*)> file_;
};

template <typename Item>
void keep_first(std::vector<Item>& items) {
    constexpr std::size_t few = 10;
    items.resize(std::min(items.size(), few));
}

RunReport run_and_record(const std::vector<std::string>& command, bool stdout_to_stderr) {
    const RecordingFolder folder;
    export_variable(report::recordings_variable, folder.path());
    const Outcome outcome = run_child(command, stdout_to_stderr);
    RunReport run{command, outcome.exit_code, folder.read(outcome.seconds), {}};
    run.diagnosis = report::diagnose(run.breakdown);
    keep_first(run.breakdown.kernels);
    keep_first(run.breakdown.syncs);
    keep_first(run.breakdown.enqueues);
    symbolise(run.breakdown.syncs);
    symbolise(run.breakdown.enqueues);
    return run;
}

void make_report(const ReportFlags& flags, const std::vector<std::string>& command) {
    const Options options = flags.options.apply();
    if (command.empty()) {
        throw Failure(ExitCode::usage, "report needs a command, as in: deft report -- python train.py");
    }
    if (options.mode == Mode::off) {
        throw Failure(ExitCode::usage, "DEFT_MODE=off leaves nothing to report; add --mode auto");
    }
    std::optional<OutputFile> file;
    if (flags.output->count() > 0) {
        file.emplace(flags.output->as<std::string>());
    }
    preload(report_library, options);
    reserve_for_command(options, command.front(), flags.gpu->count() > 0);

    const bool as_json = flags.json->count() > 0;
    const RunReport run = run_and_record(command, as_json && !file);
    std::signal(SIGXFSZ, SIG_IGN);  // Only now, since the command would have inherited it.
    const std::string text = as_json ? report_json(run) : report_text(run);
    if (file) {
        file->write(text);
    } else {
        fmt::print("{}", text);
    }
    if (run.exit_code != 0) {
        throw QuietExit(run.exit_code);
    }
}

}  // namespace

void add_report_command(CLI::App& app, std::vector<std::string>& arguments) {
    CLI::App* subcommand = app.add_subcommand("report", "Run a command, and say why its GPU was idle");
    subcommand->footer(
        "The command follows the options, as in: deft report -- python train.py\n"
        "deft ends with the command's exit status.");
    const CLI::Option* json = subcommand->add_flag("--json")->description(
        "Print JSON; without --output, the command's stdout goes to stderr");
    const CLI::Option* output = subcommand->add_option(std::string(output_flag))
                                    ->description("Write the report to this file")
                                    ->type_name("FILE");
    const ReportFlags flags{OptionFlags::all(*subcommand), json, output, subcommand->get_option("--gpu")};
    subcommand->callback(
        [flags, command = take_command("report", arguments)] { make_report(flags, command); });
}

}  // namespace deft::cli
