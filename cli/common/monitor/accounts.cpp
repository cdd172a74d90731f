#include "cli/common/monitor/accounts.hpp"

#include <algorithm>

namespace deft::cli {

void Accounts::add_sample(std::span<const shm::ActiveMember> members) {
    const auto running = static_cast<double>(std::ranges::count_if(members, &shm::ActiveMember::may_run));
    ++samples_;
    for (const shm::ActiveMember& member : members) {
        Account& account = members_[{member.slot, member.generation}];
        account.running += member.may_run ? 1 / running : 0;
        ++account.active;
    }
}

void Accounts::settle_member(ProcessUse& process, shm::MemberInfo& member, double seconds) {
    Account& account = members_[{member.slot, member.generation}];
    // A table that takes another's place counts its generations afresh.
    if (const Owner owner{member.pid_namespace, member.pid}; std::exchange(account.owner, owner) != owner) {
        account = {.running = account.running, .active = account.active, .owner = owner};
    }
    account.alive = true;
    account.user = process.user;
    // The table's two words for it are read apart, and a counter must never go back.
    member.held = account.held = std::max(account.held, member.held);
    const auto earlier = std::exchange(account.bursts, member.bursts);
    if (samples_ > 0) {
        process.share = share_of(account.running);
        process.busy_seconds = account.busy_seconds += *process.share * seconds;
    }
    if (earlier && *earlier <= member.bursts && seconds > 0) {
        process.bursts_per_second = static_cast<double>(member.bursts - *earlier) / seconds;
    }
}

void Accounts::settle(DeviceUse& use, double seconds) {
    std::map<std::string, double> active;  // By user.
    const auto charge = [&](const std::string& user, double running_share, double active_share) {
        if (!user.empty() && seconds > 0) {
            users_[user].busy_seconds += running_share * seconds;
            active[user] += active_share;
        }
    };
    for (ProcessUse& process : use.processes) {
        if (process.under_deft) {
            settle_member(process, process.under_deft->member, seconds);
        } else if (process.share && !process.may_be_a_member) {
            charge(process.user, *process.share, *process.share);
        }
    }
    double busy = 0;
    for (auto next = members_.begin(); next != members_.end();) {
        Account& account = next->second;
        busy += share_of(account.running);
        charge(account.user, share_of(account.running), share_of(account.active));
        account.running = account.active = 0;
        next = std::exchange(account.alive, false) ? std::next(next) : members_.erase(next);
    }
    if (seconds > 0) {
        for (const std::string& holder : use.holders) {
            users_[holder].reserved_idle_seconds += std::max(1 - active[holder], 0.0) * seconds;
        }
    }
    // With only outsiders there, a sum of nothing would pass for an idle GPU.
    if (!use.compute && (members_.empty() ? use.outsiders == 0U && use.processes.empty() : samples_ > 0)) {
        use.compute = std::min(busy, 1.0);
        use.compute_is_defts = true;
    }
    use.users = users_;
    samples_ = 0;
}

}  // namespace deft::cli
