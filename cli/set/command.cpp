// deft set: change the options of running processes.
#include <unistd.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/set/changes.hpp"

namespace deft::cli {
namespace {

class ChangeFlags {
public:
    explicit ChangeFlags(CLI::App& command)
        // One option with two names: CLI11 accepts it either by position or as a flag.
        : priority_(command, "PRIORITY,--priority", "DEFT_PRIORITY", "The new priority"),
          mode_(command, "--mode", "DEFT_MODE", "The new kind of preemption point; observe only measures"),
          spacing_(command, "--sync-every", "DEFT_SYNC_EVERY", "The new spacing of points"),
          slo_(command, "--slo", "DEFT_SLO", "The new deadline for one request"),
          weight_(command, "--weight", "DEFT_WEIGHT", "The new weight among equals"),
          limit_(command, "--compute-limit", "DEFT_COMPUTE_LIMIT",
                 "The new limit on the GPU time of its job") {}

    Changes read() const {
        const Changes changes{priority_.read(&Options::priority),
                              mode_.read_mode(),
                              spacing_.read(&Options::spacing),
                              slo_.read(&Options::slo),
                              weight_.read(&Options::weight).value_or(std::nullopt),
                              limit_.read(&Options::compute_limit)};
        if (changes == Changes{}) {
            throw Failure(
                ExitCode::usage,
                "set needs a priority, --mode, --sync-every, --slo, --weight or --compute-limit, as in: "
                "deft set trainer low");
        }
        return changes;
    }

private:
    ValueFlag priority_;
    ValueFlag mode_;
    ValueFlag spacing_;
    ValueFlag slo_;
    ValueFlag weight_;
    ValueFlag limit_;
};

void keep_within_ceilings(Changes& changes, const Options& options) {
    const bool root = ::geteuid() == 0;
    // Root sets weights for others, whose ceilings are not its own.
    for (const auto& warning :
         {changes.priority ? limit_priority(*changes.priority, options.ceilings) : std::nullopt,
          changes.weight && !root ? limit_weight(*changes.weight, options.ceilings) : std::nullopt}) {
        if (warning) {
            complain("warning: " + *warning);
        }
    }
    if (changes.mode == Mode::observe && !options.may_observe && !root) {
        throw Failure(ExitCode::failure, fmt::format("only root may set the mode observe, since {} {}",
                                                     system_config_path, why_not_observe));
    }
    if (options.bound && !root && changes.spacing.value_or(Spacing{}) != Spacing{}) {
        throw Failure(
            ExitCode::failure,
            fmt::format("only root may fix the spacing, since {} gives this user a share, a ceiling on "
                        "compute or a quota",
                        system_config_path));
    }
}

void change_target(const Options& options, const TargetFlags& target, const Changes& changes) {
    const Survey survey = survey_to_change(options.dir);
    const std::vector<Match> named = target.find(survey);
    if (named.empty()) {
        throw Failure(ExitCode::failure, fmt::format("this user has no process in {}; for later ones, use {}",
                                                     options.dir, system_config_path));
    }
    // A limit is the whole job's, and so is a weight where jobs are the accounts.
    const bool weighs_jobs = changes.weight && named.front().process->member.account_kind == AccountKind::job;
    const Changes for_job{.weight = weighs_jobs ? changes.weight : std::nullopt, .limit = changes.limit};
    const bool spreads = target.reach() == Reach::process && for_job != Changes{};
    change_each(spreads ? whole_jobs(survey, named) : named, [&](const Match& match) {
        const bool is_named = std::ranges::any_of(named, [&](const Match& each) {
            return each.gpu == match.gpu && each.process->member.slot == match.process->member.slot;
        });
        return change_process(match, is_named ? changes : for_job, target.reach());
    });
}

}  // namespace

void add_set_command(CLI::App& app) {
    CLI::App* subcommand =
        app.add_subcommand("set", "Change the priority or other settings of running processes");
    subcommand->footer(
        "Examples: deft set trainer low; deft set server --slo 20ms; sudo deft set --user alice --weight 2\n"
        "You may change your own processes. Root may change any, and then only root may change that again.");
    const TargetFlags target(*subcommand);
    const ChangeFlags change_flags(*subcommand);
    subcommand->callback([target, change_flags, flags = OptionFlags::only(*subcommand, "DEFT_DIR")] {
        Changes changes = change_flags.read();
        const Options options = flags.apply();
        keep_within_ceilings(changes, options);
        change_target(options, target, changes);
    });
}

}  // namespace deft::cli
