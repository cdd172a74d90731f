#include "cli/common/selection.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "cli/common/failure.hpp"
#include "cli/common/ownership.hpp"
#include "cli/status/format.hpp"
#include "config/job.hpp"
#include "config/values.hpp"

namespace deft::cli {
namespace {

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

std::vector<Match> find_processes(const Survey& survey, std::string_view target) {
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

}  // namespace

TargetFlags::TargetFlags(CLI::App& command)
    : target_(command.add_option("TARGET")->required()),
      job_(command.add_flag("--job")->disable_flag_override()),
      user_(command.add_flag("--user")->disable_flag_override()->excludes(job_)) {
    target_->description("A PID, or a name for every process that has it");
    job_->description("TARGET stands for its whole job, and may be the job's identifier or DEFT_JOB_ID");
    user_->description("TARGET is a user, by name or number");
}

std::string TargetFlags::text() const {
    return std::string(bare_value(target_->as<std::string>()));
}

Reach TargetFlags::reach() const {
    if (user_->count() > 0) {
        return Reach::user;
    }
    return job_->count() > 0 ? Reach::job : Reach::process;
}

std::uint32_t TargetFlags::uid() const {
    if (const auto number = parse_count(text())) {
        return *number;
    }
    const passwd* user = ::getpwnam(text().c_str());
    if (user == nullptr) {
        throw Failure(
            ExitCode::failure,
            fmt::format("there is no user \"{}\"; give a name or a number from deft status", text()));
    }
    return user->pw_uid;
}

std::vector<Match> TargetFlags::find(const Survey& survey) const {
    const std::string target = text();
    if (reach() == Reach::user) {
        return matching(survey,
                        [user = uid()](const Process& process) { return process.identity.uid == user; });
    }
    if (reach() == Reach::process) {
        return find_processes(survey, target);
    }
    const auto labelled = matching(survey, [&](const Process& process) {
        return process.member.job == job_with_label(target, process.member.uid) ||
               fmt::format("{:016x}", process.member.job) == target;
    });
    return labelled.empty() ? whole_jobs(survey, find_processes(survey, target)) : labelled;
}

std::vector<Match> whole_jobs(const Survey& survey, const std::vector<Match>& matches) {
    return matching(survey, [&](const Process& process) {
        return std::ranges::any_of(
            matches, [&](const Match& match) { return match.process->member.job == process.member.job; });
    });
}

Survey survey_to_change(const std::filesystem::path& dir) {
    Survey survey = take_survey(dir);
    for (const std::string& problem : survey.problems) {
        complain("warning: " + problem);
    }
    return survey;
}

shm::Terms claim_settings(const Process& process, std::uint32_t settings) {
    require_ownership(process, settings);
    shm::Terms terms = process.member.terms;
    if (!terms.is_sealed()) {
        throw std::runtime_error(fmt::format("{} is being changed just now; try again", describe(process)));
    }
    terms.by_root |= ::geteuid() == 0 ? settings : 0;
    return terms;
}

void change_each(const std::vector<Match>& matches,
                 const std::function<std::optional<std::string>(const Match&)>& change) {
    std::size_t changed = 0;
    for (const Match& match : matches) {
        const std::string& gpu = match.gpu->table.gpu_uuid;
        try {
            std::optional<std::string> outcome;
            shm::change_member(
                match.gpu->table.path, match.process->member, [&](const shm::MemberInfo& member) {
                    const Process present{member, match.process->identity, match.process->user};
                    outcome = change({match.gpu, &present});
                });
            if (!outcome) {
                throw std::runtime_error(fmt::format("{} has just left {}", describe(*match.process), gpu));
            }
            fmt::print("{} on {}: {}\n", describe(*match.process), printable(gpu), *outcome);
            ++changed;
        } catch (const std::runtime_error& error) {
            complain(error.what());
        }
    }
    if (changed < matches.size()) {
        throw Failure(ExitCode::failure, fmt::format("changed {} of {}", changed, matches.size()));
    }
}

}  // namespace deft::cli
