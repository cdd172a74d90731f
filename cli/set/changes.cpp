#include "cli/set/changes.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <stdexcept>
#include <vector>

#include "cli/status/format.hpp"

namespace deft::cli {
namespace {

using shm::Setting;

std::string limit_text(double limit) {
    return limit < 1 ? fmt::format("{:g}%", limit * 100) : "none";
}

/// The settings that a change touches, and words for them.
struct Plan {
    std::uint32_t settings = 0;
    std::vector<std::string> parts;

    template <typename Value, typename Text>
    void add(std::uint32_t setting, std::string_view name, Value old, const std::optional<Value>& wanted,
             Text text) {
        if (wanted) {
            settings |= setting;
            parts.push_back(fmt::format("{} {} -> {}", name, text(old), text(*wanted)));
        }
    }
};

Plan plan_for(const shm::MemberInfo& member, const Changes& changes, Reach reach) {
    const auto plain = [](auto number) { return fmt::format("{}", number); };
    const shm::Terms& terms = member.terms;
    Plan plan;
    plan.add(Setting::priority, "priority", member.priority, changes.priority, plain);
    plan.add(Setting::mode, "mode", member.tuning.wanted_mode(), changes.mode, mode_text);
    plan.add(Setting::spacing, "spacing", member.tuning.spacing(), changes.spacing, spacing_text);
    plan.add(Setting::slo, "deadline", member.tuning.slo(), changes.slo, deadline_text);
    if (reach == Reach::user) {
        plan.add(Setting::user_weight, "user's weight", terms.account_weight(), changes.weight, plain);
    } else if (!is_set_by_administrator(member.account_kind)) {
        plan.add(Setting::account_weight, "weight", terms.account_weight(), changes.weight, plain);
    } else {
        plan.add(Setting::weight, "weight within its account", terms.weight(), changes.weight, plain);
    }
    if (reach == Reach::user) {
        plan.add(Setting::account_limit, "user's compute limit", terms.account_limit(), changes.limit,
                 limit_text);
    } else {
        plan.add(Setting::job_limit, "compute limit", terms.job_limit(), changes.limit, limit_text);
    }
    return plan;
}

}  // namespace

std::optional<std::string> change_process(const Match& match, const Changes& changes, Reach reach) {
    const shm::MemberInfo& member = match.process->member;
    if (reach == Reach::user && (changes.weight || changes.limit) && ::geteuid() != 0) {
        throw std::runtime_error(
            "only root may change the weight or compute limit of a user; name a job instead");
    }
    const Plan plan = plan_for(member, changes, reach);
    shm::Terms terms = claim_settings(*match.process, plan.settings);
    if (changes.mode == Mode::observe && terms.forbid_observing()) {
        throw std::runtime_error(
            fmt::format("observing would undo what root has set for {}, so only root may do it",
                        describe(*match.process)));
    }
    const bool weighs_job = reach == Reach::job || member.account_kind == AccountKind::job;
    terms.handed_on |= plan.settings & (Setting::user_weight | Setting::job_limit | Setting::account_limit |
                                        (weighs_job ? Setting::account_weight : 0));
    if (changes.weight) {
        terms.shares = 1;
        ((plan.settings & Setting::weight) != 0 ? terms.weight_thousandths
                                                : terms.account_weight_thousandths) =
            shm::to_thousandths(*changes.weight);
    }
    if (changes.limit) {
        (reach == Reach::user ? terms.account_limit_ppm : terms.job_limit_ppm) =
            shm::Terms::to_ppm(*changes.limit);
    }
    const shm::Tuning& old = member.tuning;
    const auto tuning =
        shm::Tuning::of(changes.mode.value_or(old.wanted_mode()), changes.spacing.value_or(old.spacing()),
                        changes.slo.value_or(old.slo()));
    const std::filesystem::path& table = match.gpu->table.path;
    const bool written = shm::set_terms(table, member, terms) &&
                         (tuning == old || shm::set_tuning(table, member, tuning)) &&
                         (!changes.priority || shm::set_priority(table, member, *changes.priority));
    return written ? std::optional(fmt::format("{}", fmt::join(plan.parts, ", "))) : std::nullopt;
}

}  // namespace deft::cli
