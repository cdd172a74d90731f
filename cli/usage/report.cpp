#include "cli/usage/report.hpp"

#include <algorithm>

#include "cli/common/user_names.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

UsageTotals part_of(const usage::Amounts& amounts, double part) {
    const auto scaled = [part](std::uint64_t amount, double unit) {
        return static_cast<double>(amount) * part / unit;
    };
    return {scaled(amounts.gpu_us, 1e6), scaled(amounts.memory_mib_ms, 1024 * 3600e3),
            scaled(amounts.memory_unknown_ms, 1e3), scaled(amounts.held_us, 1e6), scaled(amounts.misses, 1)};
}

usage::Subject reduced(const usage::Subject& subject, const std::vector<UsageBy>& keys) {
    const auto has = [&keys](UsageBy key) { return std::ranges::find(keys, key) != keys.end(); };
    return {.uid = has(UsageBy::user) ? subject.uid : 0,
            .group = has(UsageBy::group) ? subject.group : "",
            .name_space = has(UsageBy::name_space) ? subject.name_space : "",
            .name = has(UsageBy::name) ? subject.name : "",
            .gpu = has(UsageBy::gpu) ? subject.gpu : ""};
}

}  // namespace

UsageTotals& UsageTotals::operator+=(const UsageTotals& more) {
    gpu_seconds += more.gpu_seconds;
    memory_gib_hours += more.memory_gib_hours;
    memory_unknown_seconds += more.memory_unknown_seconds;
    held_seconds += more.held_seconds;
    misses += more.misses;
    return *this;
}

std::vector<UsageBy> keys_of(const std::vector<UsageBy>& by) {
    std::vector<UsageBy> keys = by;
    if (std::ranges::count(by, UsageBy::name_space) == 0 &&
        std::ranges::count(by, UsageBy::user) + std::ranges::count(by, UsageBy::group) > 0) {
        keys.push_back(UsageBy::name_space);
    }
    return keys;
}

void UsageSums::add(const usage::Entry& entry) {
    earliest_ = std::min(earliest_.value_or(entry.start), entry.start);
    double part = 1;
    if (since_ && entry.start < *since_) {
        if (entry.end <= *since_) {
            return;
        }
        part = std::chrono::duration<double>(entry.end - *since_) / (entry.end - entry.start);
    }
    UsageRow& row = rows_[reduced(entry.subject, keys_of(by_))];
    row.totals += part_of(entry.amounts, part);
    // A container may know the user only by number.
    if (row.subject.user.empty() && entry.subject.user != std::to_string(entry.subject.uid)) {
        row.subject.user = entry.subject.user;
    }
}

UsageReport UsageSums::report() const {
    UsageReport report{by_, since_, earliest_, {}, {}};
    UserNames names;
    for (const auto& [key, row] : rows_) {
        usage::Subject& subject = report.rows.emplace_back(UsageRow{key, row.totals}).subject;
        if (std::ranges::count(by_, UsageBy::user) != 0) {
            // A pod's numbers are not this machine's.
            const auto here = key.name_space.empty() ? names.of(key.uid) : std::nullopt;
            const std::string& stored = row.subject.user;
            subject.user = printable(here.value_or(stored.empty() ? std::to_string(key.uid) : stored));
        }
        report.total += row.totals;
    }
    std::stable_sort(report.rows.begin(), report.rows.end(), [](const UsageRow& a, const UsageRow& b) {
        return a.totals.gpu_seconds > b.totals.gpu_seconds;
    });
    return report;
}

}  // namespace deft::cli
