// deft pause and deft resume: stop a process's GPU work, and let it go on.
#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/selection.hpp"
#include "cli/status/format.hpp"
#include "shm/table/paused_users.hpp"

namespace deft::cli {
namespace {

using shm::Setting;

/// For the user's processes that start later.
void set_user_paused(const std::string& dir, std::uint32_t uid, bool paused) {
    const bool by_root = shm::who_paused(dir, uid) == shm::PausedBy::root;
    if (::geteuid() != 0 && (::geteuid() != uid || by_root)) {
        throw Failure(ExitCode::failure, by_root ? "root has paused this user, so only root may change that"
                                                 : "only root may pause or resume another user");
    }
    try {
        shm::mark_user(dir, uid, paused);
        fmt::print("New processes of this user will {}.\n", paused ? "start paused" : "run");
    } catch (const std::runtime_error& error) {
        complain(fmt::format("warning: this reaches only the processes that run now: {}", error.what()));
    }
}

std::optional<std::string> set_paused(const Match& match, Reach reach, bool paused, bool releases) {
    const shm::MemberInfo& member = match.process->member;
    shm::Terms terms = claim_settings(*match.process, Setting::pause);
    terms.paused = paused ? 1 : 0;
    terms.releases = releases || (paused && terms.releases != 0) ? 1 : 0;
    terms.handed_on =
        (terms.handed_on & ~Setting::pause) | (paused && reach == Reach::job ? Setting::pause : 0);
    terms.by_root &= paused ? ~0U : ~Setting::pause;  // Its owner may pause it again.
    if (!shm::set_terms(match.gpu->table.path, member, terms)) {
        return std::nullopt;
    }
    if (releases && !member.swap) {
        throw std::runtime_error(
            fmt::format("{} is paused, but keeps its memory, since it was started without DEFT_SWAP; use "
                        "deft run --swap next time",
                        describe(*match.process)));
    }
    if (releases) {
        return "paused, and its memory goes to the host";
    }
    if (terms.paused == member.terms.paused) {
        return paused ? "was paused already" : "was not paused";
    }
    return paused ? "paused" : "resumed";
}

void add_switch(CLI::App& subcommand, bool paused) {
    const TargetFlags target(subcommand);
    const CLI::Option* const release =
        paused ? subcommand.add_flag("--release")
                     ->description("Also move its device memory to the host; needs DEFT_SWAP")
               : nullptr;
    subcommand.callback([target, paused, release, flags = OptionFlags::only(subcommand, "DEFT_DIR")] {
        const Options options = flags.apply();
        if (target.reach() == Reach::user) {
            set_user_paused(options.dir, target.uid(), paused);
        }
        const Survey survey = survey_to_change(options.dir);
        change_each(target.find(survey), [&](const Match& match) {
            return set_paused(match, target.reach(), paused, release != nullptr && release->count() != 0);
        });
    });
}

}  // namespace

void add_pause_commands(CLI::App& app) {
    CLI::App* pause = app.add_subcommand("pause", "Stop the GPU work of a process, a job or a user");
    pause->footer(
        "Examples: deft pause trainer; deft pause --job 1234; sudo deft pause --user alice\n"
        "The process itself keeps running. What root has paused, only root may resume.");
    add_switch(*pause, true);
    add_switch(*app.add_subcommand("resume", "Let a paused process, job or user go on"), false);
}

}  // namespace deft::cli
