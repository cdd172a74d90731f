// The sums that `deft usage` shows, and its three formats.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "usage/entry.hpp"

namespace deft::cli {

enum class UsageBy : std::uint8_t { user, group, name_space, name, gpu };
inline constexpr std::array<std::string_view, 5> usage_by_names{"user", "group", "namespace", "name", "gpu"};

struct UsageTotals {
    double gpu_seconds = 0;
    double memory_gib_hours = 0;
    double memory_unknown_seconds = 0;
    double held_seconds = 0;
    double misses = 0;  ///< Not whole if only a part of an entry counts.

    UsageTotals& operator+=(const UsageTotals& more);
};

struct UsageRow {
    usage::Subject subject;  ///< With only the names that the rows go by.
    UsageTotals totals;
};

struct UsageReport {
    std::vector<UsageBy> by;
    std::optional<usage::Time> since;
    std::optional<usage::Time> earliest;  ///< In the whole record.
    std::vector<UsageRow> rows;           ///< The most GPU time first.
    UsageTotals total;
    std::vector<std::string> dirs{};
    bool survives_reboot = true;
    std::vector<std::string> problems{};
};

class UsageSums {
public:
    UsageSums(std::vector<UsageBy> by, std::optional<usage::Time> since)
        : by_(std::move(by)), since_(since) {}

    /// An entry that began before `since` counts in proportion to its time after that.
    void add(const usage::Entry& entry);
    [[nodiscard]] UsageReport report() const;

private:
    std::vector<UsageBy> by_;
    std::optional<usage::Time> since_;
    std::optional<usage::Time> earliest_;
    std::map<usage::Subject, UsageRow> rows_;  ///< By that subject without the user's name.
};

/// `by`, and then the namespace if the rows need it: one number is another user or group in each namespace.
std::vector<UsageBy> keys_of(const std::vector<UsageBy>& by);

std::string usage_text(const UsageReport& report);
std::string usage_json(const UsageReport& report);
std::string usage_csv(const UsageReport& report);

}  // namespace deft::cli
