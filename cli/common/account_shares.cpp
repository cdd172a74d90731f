#include "cli/common/account_shares.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "cli/common/text_table.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using Members = std::vector<const shm::MemberInfo*>;

bool wants_time(const shm::MemberInfo* member) {
    using enum shm::MemberState;
    // One that is between two steps just now counts too.
    return member->state == active || member->state == held || member->state == limited ||
           (member->state == idle && member->recent_use > 0 && member->idle_for < std::chrono::seconds(1));
}

AccountShare sum_of(const Members& members) {
    const shm::MemberInfo& first = *members.front();
    AccountShare share{first.account,  first.account_kind, first.account_name,
                       first.priority, members.size(),     first.terms.account_weight()};
    std::map<std::uint64_t, double> job_limits;
    for (const shm::MemberInfo* member : members) {
        share.actual += member->recent_use;
        job_limits[member->job] = member->terms.job_limit();
    }
    double all_jobs = 0;
    for (const auto& [job, limit] : job_limits) {
        all_jobs += limit;
    }
    share.limit = std::min(first.terms.account_limit(), all_jobs);
    return share;
}

/// By weight. What a limit keeps from one goes to the others.
void divide(double time, std::vector<AccountShare*> busy) {
    std::ranges::sort(busy, {}, [](const AccountShare* share) { return share->limit / share->weight; });
    double weights = 0;
    for (const AccountShare* share : busy) {
        weights += share->weight;
    }
    for (AccountShare* share : busy) {
        share->due = std::clamp(time * share->weight / weights, 0.0, share->limit);
        time -= share->due;
        weights -= share->weight;
    }
}

bool has_terms(const shm::MemberInfo* member) {
    return member->terms.shares != 0 || member->terms.job_limit() < 1 || member->terms.account_limit() < 1;
}

}  // namespace

std::vector<AccountShare> account_shares(std::span<const shm::MemberInfo* const> members) {
    std::map<int, std::map<std::uint64_t, Members>, std::greater<>> levels;
    for (const shm::MemberInfo* member : members) {
        levels[member->priority][member->account].push_back(member);
    }
    std::vector<AccountShare> shares;
    shares.reserve(members.size());  // `busy` points into it.
    double left = 1;
    for (const auto& [priority, accounts] : levels) {
        const std::size_t before = shares.size();
        std::vector<AccountShare*> busy;
        bool shown = false;
        double used = 0;
        for (const auto& [id, own] : accounts) {
            used += shares.emplace_back(sum_of(own)).actual;
            shown = shown || std::ranges::any_of(own, has_terms);
            if (std::ranges::any_of(own, wants_time)) {
                busy.push_back(&shares.back());
            }
        }
        divide(left, busy);
        left -= used;
        shares.resize(shown ? shares.size() : before);
    }
    std::ranges::stable_sort(
        shares, {}, [](const AccountShare& share) { return std::pair(-share.priority, share.name); });
    return shares;
}

std::string shares_text(const std::vector<AccountShare>& shares) {
    constexpr std::array titles{Column{"ACCOUNT", false}, Column{"PRIORITY", true}, Column{"PROCESSES", true},
                                Column{"WEIGHT", true},   Column{"LIMIT", true},    Column{"DUE", true},
                                Column{"ACTUAL", true}};
    const auto percent = [](double share) { return fmt::format("{:.0f}%", share * 100); };
    std::vector<Row> rows;
    rows.reserve(shares.size());
    for (const AccountShare& share : shares) {
        rows.push_back({printable(share.label()), std::to_string(share.priority),
                        std::to_string(share.processes), fmt::format("{:g}", share.weight),
                        share.limit < 1 ? percent(share.limit) : "-", percent(share.due),
                        percent(share.actual)});
    }
    return rows.empty() ? "" : table_text(titles, std::move(rows));
}

}  // namespace deft::cli
