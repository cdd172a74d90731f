#include "policy/arbiter.hpp"

#include <algorithm>

namespace deft::policy {
namespace {

/// The member ends its own catch-up, so it must be seen to be awake.
CatchUp catch_up_of(const Contender& member, Wait wait) {
    const bool is_held = wait == Wait::for_priority || wait == Wait::for_deadline;
    return is_held && member.silence < awake_within ? member.catch_up : CatchUp::none;
}

}  // namespace

std::size_t Arbiter::level_of(int priority) {
    return static_cast<std::size_t>(std::clamp(priority, 0, highest_priority));
}

bool Arbiter::is_limited(const Contender& member) const {
    return now_ < member.limited_until && is_plausible_payment(member.limited_until, now_);
}

bool Arbiter::wants_slice(const Contender& member) const {
    return (member.has_work || (member.keeps_slice && member.demand.covers(now_))) && !member.runs_beside;
}

void Arbiter::add_to_slices(const Contender& member, Level& level) {
    ++level.busy;
    if (member.leaves_gaps || member.silence >= late_after) {  // A late one would not end its slice.
        return;
    }
    const Rank served{member.virtual_time, member.id};
    level.next_served = std::min(level.next_served, std::max(level.least_served, served));
    if (served < level.least_served) {
        level.least_served = served;
        level.least_finishes_soon = member.finishes_soon && !member.keeps_slice;
    }
}

void Arbiter::add(const Contender& member) {
    if (member.parked || member.paused || member.observes || !heard_within(member.silence, forgotten_after)) {
        return;
    }
    Level& level = levels_[level_of(member.priority)];
    highest_ = std::max(highest_, member.priority);
    lowest_ = std::min(lowest_, member.priority);
    ++level.members;
    if (member.has_deadline) {
        ++level.with_deadline;
    }
    level.wants_shares = level.wants_shares || member.wants_shares;
    if (!heard_within(member.silence, stopped_after) || is_limited(member)) {
        return;
    }

    const Demand& demand = member.demand;
    if (demand.covers(now_)) {
        highest_in_need_ = std::max(highest_in_need_, member.priority);
    }
    if (demand.covers(now_) && !demand.yields) {
        highest_not_yielding_ = std::max(highest_not_yielding_, member.priority);
        if (const Rank due{demand.due_at, member.id}; !member.over_share && due < level.first_due) {
            level.first_due = due;
            level.first_spans_gpus = member.spans_gpus;
        }
    }
    if (member.has_work) {
        level.longest_owed = std::min(level.longest_owed, {member.owed_since, member.id});
    }
    if (wants_slice(member)) {
        add_to_slices(member, level);
    }
    if (member.rest_until <= now_ + longest_rest) {  // A later one is damage.
        rest_until_ = std::max(rest_until_, member.rest_until);
    }
}

bool Arbiter::one_at_a_time(const Contender& member) const {
    const Level& level = levels_[level_of(member.priority)];
    const bool crowd = level.busy >= smallest_crowd && highest_ > member.priority;
    return wants_slice(member) && (crowd || (level.wants_shares && level.busy > 1));
}

bool Arbiter::is_longest_owed(const Contender& member) const {
    Rank longest = last;
    for (std::size_t held = 0; held < level_of(highest_in_need_); ++held) {
        longest = std::min(longest, levels_[held].longest_owed);
    }
    return longest == Rank{member.owed_since, member.id};
}

void Arbiter::give_slice(const Contender& member, Verdict& verdict) const {
    const Level& level = levels_[level_of(member.priority)];
    if (verdict.has_slice) {
        verdict.wait = member.ends_slice ? Wait::for_slice : Wait::none;
    } else if (!member.leaves_gaps || member.virtual_time > level.least_served.first) {
        verdict.wait = Wait::for_slice;
        verdict.stands_by =
            level.least_finishes_soon && level.next_served != last && level.next_served.second == member.id;
    }
}

Verdict Arbiter::standing_of(const Contender& member, const Level& level) const {
    Verdict verdict;
    verdict.by_shares = level.wants_shares && level.members > 1;
    verdict.outranks =
        lowest_ < member.priority || (member.has_deadline && level.members > 1) || verdict.by_shares;
    verdict.outranked = highest_ > member.priority || level.with_deadline > (member.has_deadline ? 1 : 0) ||
                        verdict.by_shares;
    return verdict;
}

Verdict Arbiter::verdict(const Contender& member) const {
    const Level& level = levels_[level_of(member.priority)];
    Verdict verdict = member.observes ? Verdict{} : standing_of(member, level);
    verdict.outranked = verdict.outranked || member.paused || member.limited_until.count() != 0;
    if (!member.drains && (member.paused || is_limited(member))) {
        verdict.wait = member.paused ? Wait::for_resume : Wait::for_limit;
        return verdict;
    }
    if (member.observes) {
        return verdict;
    }
    const bool sliced = one_at_a_time(member);
    verdict.has_slice = sliced && level.least_served != last && level.least_served.second == member.id;
    // Also while it is not held, since anyone may then begin its slice, which it must end.
    const bool owed = member.has_work && member.owed_since != never;
    verdict.ask_again = owed ? rest_until_ : never;
    if (member.drains) {
        return verdict;
    }

    if ((member.has_min_share ? highest_not_yielding_ : highest_in_need_) > member.priority) {
        verdict.on_min_share =
            owed && now_ >= rest_until_ && member.silence < awake_within && is_longest_owed(member);
        verdict.wait = verdict.on_min_share ? Wait::none : Wait::for_priority;
    } else if (level.first_due != last) {
        const bool beside_first = level.first_spans_gpus && member.spans_gpus && member.has_deadline;
        verdict.wait = level.first_due.second == member.id || beside_first ? Wait::none : Wait::for_deadline;
    } else if (sliced) {
        give_slice(member, verdict);
    }
    verdict.catch_up = catch_up_of(member, verdict.wait);
    return verdict;
}

}  // namespace deft::policy
