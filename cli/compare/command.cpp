// deft compare: measure the user's own programs alone, time-sliced and under Deft.
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/value_text.hpp"
#include "cli/compare/children.hpp"
#include "cli/compare/rounds.hpp"
#include "config/values.hpp"

namespace deft::cli::compare {
namespace {

constexpr std::string_view example =
    "deft compare --urgent 'python serve.py' --slo 20ms --background 'python train.py'";

[[noreturn]] void refuse(const std::string& message) {
    throw Failure(ExitCode::usage, message);
}

/// The options with that one flag's value in place.
Options read_option(std::string_view variable, const std::string& value) {
    const OptionSpec& option = *find_option(variable);
    Options options;
    if (bare_value(value).empty()) {
        refuse(fmt::format("{} is empty; it takes {}", option.flag, option.takes));
    }
    if (const auto error = apply_option(option, option.flag, value, options)) {
        refuse(*error);
    }
    return options;
}

/// Takes the flags in the order in which they were typed, since some describe the command before them.
class ProgramReader {
public:
    explicit ProgramReader(Experiment& experiment) : experiment_(experiment) {}

    void read(const std::string& flag, const std::string& value) {
        std::vector<Program>& programs = experiment_.programs;
        if (flag == "--urgent" || flag == "--background" || flag == "--load") {
            add_command(flag, std::string(trimmed(value)));
        } else if (flag == "--slo") {
            const auto last = std::find_if(programs.rbegin(), programs.rend(), std::mem_fn(&Program::urgent));
            (last != programs.rend() ? last->slo : slo_for_all_) = read_option("DEFT_SLO", value).slo;
        } else if (programs.empty()) {
            refuse(fmt::format("{} describes the command before it, so put it after --urgent or --background",
                               flag));
        } else if (flag == "--priority") {
            programs.back().priority = read_option("DEFT_PRIORITY", value).priority;
        } else {
            programs.back().name = read_option("DEFT_NAME", value).name;
            programs.back().named = true;
        }
    }

private:
    void add_command(const std::string& flag, const std::string& command) {
        if (command.empty() || command.starts_with('-')) {
            refuse(fmt::format("{} needs a command, as in: {}", flag, example));
        }
        if (flag == "--load") {
            experiment_.loads.push_back(command);
            return;
        }
        const bool urgent = flag == "--urgent";
        experiment_.programs.push_back({.urgent = urgent,
                                        .command = command,
                                        .priority = urgent ? 75 : 25,
                                        .slo = urgent ? slo_for_all_ : Deadline{}});
    }

    Experiment& experiment_;
    Deadline slo_for_all_;
};

void check_programs(const Experiment& experiment) {
    const auto urgent = std::ranges::count(experiment.programs, true, &Program::urgent);
    if (urgent == 0 || urgent == std::ssize(experiment.programs)) {
        refuse(fmt::format("compare needs an urgent and a background command, as in: {}", example));
    }
    if (!experiment.defaults.may_observe && geteuid() != 0) {
        throw Failure(ExitCode::failure, fmt::format("only root may measure time-slicing here, since {} {}",
                                                     system_config_path, why_not_observe));
    }
    for (const Program& first : experiment.programs) {
        if (int priority = first.priority; limit_priority(priority, experiment.defaults.ceilings)) {
            refuse(fmt::format(
                "the priority of {} is above the ceiling of {}; put a lower --priority after its command",
                first.name, priority));
        }
        for (const Program& second : experiment.programs) {
            if (first.urgent && !second.urgent && first.priority <= second.priority) {
                refuse(fmt::format("the urgent program {} needs a higher --priority than {}", first.name,
                                   second.name));
            }
        }
    }
}

/// `seconds` stays if the flag was not given.
void read_time(const CLI::App& command, const std::string& flag, double least, double& seconds) {
    if (command.count(flag) == 0) {
        return;
    }
    const std::string value(bare_value(command.get_option(flag)->results().back()));
    const auto time = value == "0" ? std::chrono::nanoseconds(0) : parse_duration(lower_case(value));
    if (!time || in_seconds(*time) < least) {
        refuse(wrong_value(
            flag, fmt::format("a time of at least {}s with its unit, such as 90s or 5min", least), value));
    }
    seconds = in_seconds(*time);
}

std::string text_of(const CLI::App& command, const std::string& flag) {
    return command.count(flag) > 0 ? command.get_option(flag)->results().back() : "";
}

Experiment read_experiment(const CLI::App& command, const OptionFlags& dir) {
    if (const auto extra = command.remaining(); !extra.empty()) {
        refuse(fmt::format(R"("{}" is no flag of deft compare. Put each command in quotes, as in: {})",
                           extra.front(), example));
    }
    Experiment experiment;
    experiment.defaults = dir.apply();
    ProgramReader reader(experiment);
    std::map<const CLI::Option*, std::size_t> seen;
    for (const CLI::Option* option : command.parse_order()) {
        if (option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll) {
            reader.read(option->get_name(), option->results().at(seen[option]++));
        }
    }
    name_programs(experiment.programs);
    check_programs(experiment);
    read_time(command, "--duration", 1, experiment.duration);
    read_time(command, "--warm-up", 0, experiment.least_warm_up);
    read_time(command, "--timeout", 0, experiment.timeout);
    if (command.count("--rounds") > 0) {
        const std::string value(bare_value(text_of(command, "--rounds")));
        experiment.rounds = parse_count(value).value_or(0);
        if (experiment.rounds < 2 || experiment.rounds > 100) {
            refuse(wrong_value("--rounds", "a whole number from 2 to 100", value));
        }
    }
    return experiment;
}

std::string make_log_folder(std::string folder) {
    std::error_code error;
    if (!folder.empty()) {
        std::filesystem::create_directories(folder, error);
    } else if (folder = std::filesystem::temp_directory_path(error) / "deft-compare-XXXXXX";
               !error && mkdtemp(folder.data()) == nullptr) {
        error.assign(errno, std::generic_category());
    }
    if (error) {
        refuse(fmt::format("cannot make the folder {}: {}; give --logs another", folder, error.message()));
    }
    return std::filesystem::absolute(folder);
}

/// A wrong path should cost no run, and a run that fails should leave an earlier page as it is.
void check_writable(const std::string& path) {
    std::error_code ignored;
    const bool existed = std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
    if (!std::ofstream(path, std::ios::app)) {
        refuse(fmt::format("cannot write {}: {}; give --html another path", path, std::strerror(errno)));
    }
    if (!existed) {
        std::filesystem::remove(path, ignored);
    }
}

void run_comparison(const CLI::App& command, const OptionFlags& dir) {
    Experiment experiment = read_experiment(command, dir);
    std::string page = text_of(command, "--html");
    if (!page.empty()) {
        check_writable(page);
    }
    experiment.logs = make_log_folder(text_of(command, "--logs"));
    page = page.empty() ? experiment.logs + "/compare.html" : std::filesystem::absolute(page).native();
    std::map<bool, int> numbers;
    for (Program& program : experiment.programs) {
        program.log = fmt::format("{}/{}-{}.log", experiment.logs, program.urgent ? "urgent" : "background",
                                  ++numbers[program.urgent]);
    }

    continue_in_new_session();
    write_to_stderr(fmt::format("The commands' output goes to {}\n", printable(experiment.logs)),
                    std::chrono::seconds(1));
    Comparison comparison = run_rounds(experiment);
    work_out_figures(comparison);
    judge(comparison);

    const bool written = static_cast<bool>(std::ofstream(page) << comparison_page(comparison) << std::flush);
    const int error = errno;
    if (command.count("--json") > 0) {
        fmt::print("{}", comparison_json(comparison, written ? page : ""));
    } else {
        fmt::print(
            "{}{}", comparison_text(comparison),
            written ? fmt::format("\nPlots, and the settings of each row: {}\n", printable(page)) : "");
    }
    if (!written) {
        throw Failure(ExitCode::failure, fmt::format("cannot write {}: {}", page, std::strerror(error)));
    }
}

}  // namespace
}  // namespace deft::cli::compare

namespace deft::cli {

void add_compare_command(CLI::App& app) {
    CLI::App* command = app.add_subcommand("compare", "Measure what Deft gains on your own programs");
    command->footer(fmt::format("Example: {}\nEach command must repeat its GPU work until it is stopped.",
                                compare::example));
    command->allow_extras();
    const auto add = [command](const char* flag, const char* type, const std::string& meaning) {
        return command->add_option(flag)->description(meaning)->type_name(type)->take_last();
    };
    const auto takes = [](std::string_view meaning, std::string_view variable) {
        return fmt::format("{}.\nTakes {}.", meaning, find_option(variable)->takes);
    };
    add("--urgent", "COMMAND", "A shell command whose requests should be fast; may be repeated")->take_all();
    add("--background", "COMMAND", "A shell command that may give way; may be repeated")->take_all();
    add("--load", "COMMAND",
        "A shell command that sends requests, and is started again when it ends; may be repeated")
        ->take_all();
    add("--slo", "DEADLINE",
        takes("The deadline of the urgent command before it, or of all if it comes first", "DEFT_SLO"))
        ->take_all();
    add("--priority", "PRIORITY",
        takes("The priority of the command before it, in place of high or low", "DEFT_PRIORITY"))
        ->take_all();
    add("--name", "NAME", "The name of the command before it")->take_all();
    add("--duration", "TIME", "About how long all rounds take together.\nDefault: 100s.");
    add("--rounds", "COUNT", "How often each scenario is measured.\nDefault: 5.");
    add("--warm-up", "TIME", "The least time to wait before measuring.\nDefault: 0.");
    add("--timeout", "TIME", "How much longer to wait for the commands to work steadily.\nDefault: 5min.");
    add("--logs", "DIR", "The folder for the commands' output.\nDefault: a new one in $TMPDIR or /tmp.");
    add("--html", "FILE", "The page with plots.\nDefault: compare.html beside the logs.");
    command->add_flag("--json")->description("Print JSON");
    command->callback(
        [command, dir = OptionFlags::only(*command, "DEFT_DIR")] { compare::run_comparison(*command, dir); });
}

}  // namespace deft::cli
