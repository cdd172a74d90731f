// deft set: change the priority of a running process.
#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/failure.hpp"
#include "cli/option_flags.hpp"
#include "cli/status_format.hpp"
#include "support/values.hpp"

namespace deft::cli {
namespace {

struct Match {
    const Gpu* gpu;
    const Process* process;
};

int read_priority(const CLI::Option& given) {
    const OptionSpec& option = *find_option("DEFT_PRIORITY");
    Options options;
    if (const auto error = apply_option(option, "the priority", given.as<std::string>(), options)) {
        throw Failure(ExitCode::usage, *error);
    }
    if (!options.priority_given) {
        throw Failure(ExitCode::usage, fmt::format("set needs a priority: {}", option.takes));
    }
    return options.priority;
}

template <typename Predicate>
std::vector<Match> matching(const Survey& survey, Predicate is_wanted) {
    std::vector<Match> matches;
    for (const Gpu& gpu : survey.gpus) {
        for (const Process& process : gpu.processes) {
            if (is_wanted(process)) {
                matches.push_back({&gpu, &process});
            }
        }
    }
    return matches;
}

std::vector<Match> find_target(const Survey& survey, std::string_view target) {
    const auto pid = parse_count(target);
    auto matches =
        matching(survey, [&](const Process& process) { return pid && process.identity.pid == pid; });
    if (matches.empty()) {
        // Comparing the shown forms lets a name be copied from deft status.
        matches = matching(survey, [&](const Process& process) {
            return printable(process.member.name) == printable(target);
        });
    }
    if (!matches.empty()) {
        return matches;
    }
    std::string message = fmt::format("no process in {} has the {} \"{}\"; deft status lists them",
                                      survey.dir.native(), pid ? "PID" : "name", target);
    const auto elsewhere =
        matching(survey, [&](const Process& process) { return process.member.pid == pid; });
    if (!elsewhere.empty()) {
        message += fmt::format(". {} has that PID only inside its own namespace: give its name",
                               describe(*elsewhere.front().process));
    }
    throw Failure(ExitCode::failure, message);
}

/// Throws std::runtime_error if this one process cannot be changed.
void change_priority(const Match& match, int priority) {
    const Process& process = *match.process;
    if (geteuid() != 0 && geteuid() != process.identity.uid) {
        throw std::runtime_error(fmt::format("{} belongs to user {}; only its owner or root may change it",
                                             describe(process),
                                             process.user.value_or(std::to_string(process.identity.uid))));
    }
    if (!shm::set_priority(match.gpu->table.path, process.member, priority)) {
        throw std::runtime_error(
            fmt::format("{} has just left {}", describe(process), match.gpu->table.gpu_uuid));
    }
    fmt::print("{} on {}: priority {} -> {}\n", describe(process), printable(match.gpu->table.gpu_uuid),
               process.member.priority, priority);
}

void set_priority(const Options& options, std::string_view target, int priority) {
    const Survey survey = take_survey(options.dir);
    for (const std::string& problem : survey.problems) {
        complain("warning: " + problem);
    }
    const std::vector<Match> matches = find_target(survey, target);
    std::size_t changed = 0;
    for (const Match& match : matches) {
        try {
            change_priority(match, priority);
            ++changed;
        } catch (const std::runtime_error& error) {
            complain(error.what());
        }
    }
    if (changed < matches.size()) {
        throw Failure(ExitCode::failure, fmt::format("changed {} of {}", changed, matches.size()));
    }
}

}  // namespace

void add_set_command(CLI::App& app) {
    CLI::App* subcommand = app.add_subcommand("set", "Change the priority of a running process");
    subcommand->footer(
        "Example: deft set trainer low\nYou may change your own processes; root may change any.");
    CLI::Option* target = subcommand->add_option("TARGET")->required();
    target->description("A PID, or a name for every process that has it");
    // One option with two names: CLI11 accepts it either by position or as a flag.
    CLI::Option* priority = subcommand->add_option("PRIORITY,--priority");
    priority->description(std::string(find_option("DEFT_PRIORITY")->takes))->type_name("LEVEL");
    subcommand->callback([target, priority, flags = OptionFlags::dir_only(*subcommand)] {
        const int level = read_priority(*priority);
        set_priority(flags.apply(), bare_value(target->as<std::string>()), level);
    });
}

}  // namespace deft::cli
