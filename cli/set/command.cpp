// deft set: change the options of a running process.
#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/ownership.hpp"
#include "cli/status/format.hpp"
#include "config/values.hpp"

namespace deft::cli {
namespace {

struct Match {
    const Gpu* gpu;
    const Process* process;
};

/// What is empty stays as it is.
struct Changes {
    std::optional<int> priority;
    std::optional<Mode> mode;
    std::optional<Spacing> spacing;
    std::optional<Deadline> slo;

    bool any_tuning() const { return mode || spacing || slo; }
};

class ChangeFlags {
public:
    explicit ChangeFlags(CLI::App& command)
        // One option with two names: CLI11 accepts it either by position or as a flag.
        : priority_(command, "PRIORITY,--priority", "DEFT_PRIORITY", "The new priority"),
          mode_(command, "--mode", "DEFT_MODE", "The new kind of preemption point"),
          spacing_(command, "--sync-every", "DEFT_SYNC_EVERY", "The new spacing of points"),
          slo_(command, "--slo", "DEFT_SLO", "The new deadline for one request") {}

    Changes read() const {
        const Changes changes{priority_.read(&Options::priority), mode_.read_mode(),
                              spacing_.read(&Options::spacing), slo_.read(&Options::slo)};
        if (!changes.priority && !changes.any_tuning()) {
            throw Failure(ExitCode::usage,
                          "set needs a priority, --mode, --sync-every or --slo, as in: deft set trainer low");
        }
        return changes;
    }

private:
    ValueFlag priority_;
    ValueFlag mode_;
    ValueFlag spacing_;
    ValueFlag slo_;
};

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

std::string changes_text(const shm::MemberInfo& member, const Changes& changes) {
    const shm::Tuning& old = member.tuning;
    std::vector<std::string> parts;
    if (changes.priority) {
        parts.push_back(fmt::format("priority {} -> {}", member.priority, *changes.priority));
    }
    if (changes.mode) {
        parts.push_back(fmt::format("mode {} -> {}", mode_text(old.wanted_mode()), mode_text(*changes.mode)));
    }
    if (changes.spacing) {
        parts.push_back(
            fmt::format("spacing {} -> {}", spacing_text(old.spacing()), spacing_text(*changes.spacing)));
    }
    if (changes.slo) {
        parts.push_back(
            fmt::format("deadline {} -> {}", deadline_text(old.slo()), deadline_text(*changes.slo)));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
}

/// Returns false if the member has left.
bool write_changes(const std::filesystem::path& table, const shm::MemberInfo& member,
                   const Changes& changes) {
    const shm::Tuning& old = member.tuning;
    const auto tuning =
        shm::Tuning::of(changes.mode.value_or(old.wanted_mode()), changes.spacing.value_or(old.spacing()),
                        changes.slo.value_or(old.slo()));
    return (!changes.any_tuning() || shm::set_tuning(table, member, tuning)) &&
           (!changes.priority || shm::set_priority(table, member, *changes.priority));
}

/// Throws std::runtime_error if this one process cannot be changed.
void change_process(const Match& match, const Changes& changes) {
    const Process& process = *match.process;
    require_ownership(process);
    if (!write_changes(match.gpu->table.path, process.member, changes)) {
        throw std::runtime_error(
            fmt::format("{} has just left {}", describe(process), match.gpu->table.gpu_uuid));
    }
    fmt::print("{} on {}: {}\n", describe(process), printable(match.gpu->table.gpu_uuid),
               changes_text(process.member, changes));
}

void change_target(const Options& options, std::string_view target, const Changes& changes) {
    const Survey survey = take_survey(options.dir);
    for (const std::string& problem : survey.problems) {
        complain("warning: " + problem);
    }
    const std::vector<Match> matches = find_target(survey, target);
    std::size_t changed = 0;
    for (const Match& match : matches) {
        try {
            change_process(match, changes);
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
    CLI::App* subcommand =
        app.add_subcommand("set", "Change the priority, mode, spacing or deadline of a running process");
    subcommand->footer(
        "Examples: deft set trainer low; deft set server --slo 20ms\n"
        "You may change your own processes; root may change any.");
    CLI::Option* target = subcommand->add_option("TARGET")->required();
    target->description("A PID, or a name for every process that has it");
    const ChangeFlags change_flags(*subcommand);
    subcommand->callback([target, change_flags, flags = OptionFlags::only(*subcommand, "DEFT_DIR")] {
        Changes changes = change_flags.read();
        const Options options = flags.apply();
        if (const auto warning =
                changes.priority ? limit_priority(*changes.priority, options.ceilings) : std::nullopt) {
            complain("warning: " + *warning);
        }
        change_target(options, bare_value(target->as<std::string>()), changes);
    });
}

}  // namespace deft::cli
