#include "cli/common/monitor/accounts.hpp"

#include <algorithm>
#include <set>

#include "cli/common/value_text.hpp"

namespace deft::cli {

Accounts::Account& Accounts::account_of(std::uint32_t slot, const Owner& owner) {
    Account& account = members_[slot];
    if (account.owner != owner) {
        account = {.owner = owner};
    }
    return account;
}

void Accounts::book(Account& account, std::chrono::nanoseconds gpu_time, std::chrono::nanoseconds elapsed) {
    // No more than the time that has passed. That leaves out what a meter had counted before the monitor
    // began or the table was replaced, damage, and the overlap of streams.
    account.unbooked += elapsed;
    const auto more = std::clamp(gpu_time - std::exchange(account.gpu_time, gpu_time), {}, account.unbooked);
    account.unbooked -= more;
    if (more.count() > 0) {
        account.busy_seconds += in_seconds(more);
        users_[account.user].busy_seconds += in_seconds(more);
    }
}

void Accounts::add_sample(std::span<const shm::SlotSample> slots, std::chrono::nanoseconds elapsed,
                          const UserOf& user_of) {
    const auto running = static_cast<double>(std::ranges::count_if(slots, &shm::SlotSample::may_run));
    ++samples_;
    running_samples_ += running > 0 ? 1 : 0;
    std::set<std::string> with_work;
    for (const shm::SlotSample& slot : slots) {
        if (Account& earlier = members_[slot.slot];
            !earlier.user.empty() && earlier.owner.generation + 1 == slot.generation) {
            book(earlier, slot.predecessor_gpu_time, elapsed);
        }
        Account& account = account_of(slot.slot, {slot.generation, slot.pid_namespace, slot.pid});
        account.running += slot.may_run ? 1 / running : 0;
        if (account.user.empty() && (slot.active || slot.gpu_time > account.gpu_time)) {
            account.user = user_of(slot);
        }
        book(account, slot.gpu_time, elapsed);
        if (slot.active) {
            with_work.insert(account.user);
        }
    }
    for (const std::string& holder : holders_) {
        idle_samples_[holder] += with_work.contains(holder) ? 0 : 1;
    }
}

void Accounts::settle_member(ProcessUse& process, shm::MemberInfo& member, double seconds) {
    Account& account = account_of(member.slot, {member.generation, member.pid_namespace, member.pid});
    account.user = process.user;
    // The table's two words for it are read apart, and a counter must never go back.
    member.held = account.held = std::max(account.held, member.held);
    const auto earlier = std::exchange(account.bursts, member.bursts);
    if (samples_ > 0) {
        process.share = share_of(account.running);
        process.busy_seconds = account.busy_seconds;
        users_.try_emplace(process.user);
    }
    if (earlier && *earlier <= member.bursts && seconds > 0) {
        process.bursts_per_second = static_cast<double>(member.bursts - *earlier) / seconds;
    }
}

void Accounts::settle(DeviceUse& use, double seconds) {
    std::map<std::string, double> outside;  // The shares of each user's processes without Deft.
    for (ProcessUse& process : use.processes) {
        if (process.under_deft) {
            settle_member(process, process.under_deft->member, seconds);
        } else if (process.share && !process.may_be_a_member && !process.user.empty() && seconds > 0) {
            outside[process.user] += *process.share;
            users_[process.user].busy_seconds += *process.share * seconds;
        }
    }
    for (const auto& [holder, samples] : std::exchange(idle_samples_, {})) {
        users_[holder].reserved_idle_seconds += std::max(share_of(samples) - outside[holder], 0.0) * seconds;
    }
    // With only outsiders there, a sum of nothing would pass for an idle GPU.
    const bool has_members = std::ranges::any_of(use.processes, &ProcessUse::member);
    if (!use.compute && (has_members ? samples_ > 0 : use.outsiders == 0U && use.processes.empty())) {
        use.compute = share_of(running_samples_);
        use.compute_is_defts = true;
    }
    use.users = users_;
    samples_ = running_samples_ = 0;
    for (auto& [slot, account] : members_) {
        account.running = 0;
    }
}

}  // namespace deft::cli
