#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "cli/common/json_output.hpp"
#include "cli/common/text_table.hpp"
#include "cli/usage/report.hpp"

namespace deft::cli {
namespace {

constexpr int usage_schema_version = 1;

std::string_view key_name(UsageBy key) {
    return usage_by_names.at(static_cast<std::size_t>(key));
}

const std::string& name_under(UsageBy key, const usage::Subject& subject) {
    constexpr std::array names{&usage::Subject::user, &usage::Subject::group, &usage::Subject::name_space,
                               &usage::Subject::name, &usage::Subject::gpu};
    return subject.*names.at(static_cast<std::size_t>(key));
}

std::string calendar_text(usage::Time time, std::tm* (*split_up)(const std::time_t*, std::tm*),
                          const char* format) {
    const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
    std::tm parts{};
    std::array<char, 64> text{};
    split_up(&seconds, &parts);
    return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string local_text(usage::Time time) {
    return calendar_text(time, ::localtime_r, "%Y-%m-%d %H:%M %Z");
}

Json time_json(const std::optional<usage::Time>& time) {
    return time ? Json(calendar_text(*time, ::gmtime_r, "%Y-%m-%dT%H:%M:%SZ")) : Json();
}

std::string seconds_text(double seconds) {
    constexpr double most_that_fits = 9e9;
    return seconds < most_that_fits ? duration_text(std::chrono::nanoseconds(std::llround(seconds * 1e9)))
                                    : fmt::format("{:.0f}h", seconds / 3600);
}

/// The moment between a process's start and its first allocation is not worth a mark.
bool lacks_memory(const UsageTotals& totals) {
    return totals.memory_unknown_seconds >= 1;
}

Row with_cells_of(const UsageTotals& totals, const UsageTotals& all, Row row) {
    row.insert(
        row.end(),
        {seconds_text(totals.gpu_seconds),
         all.gpu_seconds > 0 ? fmt::format("{:.1f}%", 100 * totals.gpu_seconds / all.gpu_seconds) : "-",
         fmt::format("{}{:.2f}", lacks_memory(totals) ? ">" : "", totals.memory_gib_hours),
         seconds_text(totals.held_seconds), fmt::format("{:.0f}", totals.misses)});
    return row;
}

Json totals_json(const UsageTotals& totals) {
    const auto rounded = [](double value) { return std::round(value * 1e6) / 1e6; };
    constexpr double most_that_fits = 9e18;
    return {{"gpu_seconds", rounded(totals.gpu_seconds)},
            {"memory_gib_hours", rounded(totals.memory_gib_hours)},
            {"memory_unknown_seconds", rounded(totals.memory_unknown_seconds)},
            {"held_seconds", rounded(totals.held_seconds)},
            {"deadline_misses", std::llround(std::min(totals.misses, most_that_fits))}};
}

/// True unless a spreadsheet could take it for a formula, a number, a date or a truth value.
bool stays_text(std::string_view name) {
    const std::string lower = lower_case(name);
    const std::string word = lower.substr(0, lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    const auto months =
        split("january february march april may june july august september october november december", ' ');
    const bool is_date = word.size() >= 3 && word.size() < lower.size() &&
                         std::ranges::any_of(months, [&](auto month) { return month.starts_with(word); });
    return name.empty() || (!word.empty() && !is_date && lower != "true" && lower != "false");
}

std::string csv_cell(std::string_view name) {
    std::string cell = stays_text(name) ? "\"" : "\"'";
    for (const char letter : name) {
        // Where a spreadsheet splits at semicolons, what follows one starts a cell in spite of the quotes.
        const bool starts_cell =
            cell.back() == ';' && std::string_view("=+-@\" ").find(letter) != std::string::npos;
        cell.append(starts_cell ? "'" : "").append(letter == '"' ? 2 : 1, letter);
    }
    return cell + '"';
}

}  // namespace

std::string usage_text(const UsageReport& report) {
    const std::string dirs = printable(fmt::format("{}", fmt::join(report.dirs, " and ")));
    if (report.rows.empty()) {
        return fmt::format("No usage is recorded in {}{}.\n", dirs,
                           report.since ? " since " + local_text(*report.since) : "");
    }
    std::vector<UsageBy> keys = keys_of(report.by);
    if (std::ranges::all_of(report.rows,
                            [](const UsageRow& row) { return row.subject.name_space.empty(); })) {
        keys = report.by;
    }
    constexpr std::array<std::string_view, usage_by_names.size()> titles{"USER", "GROUP", "NAMESPACE", "NAME",
                                                                         "GPU"};
    std::vector<Column> columns;
    columns.reserve(keys.size());
    for (const UsageBy key : keys) {
        columns.push_back({titles.at(static_cast<std::size_t>(key)), false});
    }
    columns.insert(
        columns.end(),
        {{"GPU-TIME", true}, {"SHARE", true}, {"GIB-HOURS", true}, {"HELD", true}, {"MISSES", true}});
    std::vector<Row> rows;
    for (const UsageRow& row : report.rows) {
        Row names;
        for (const UsageBy key : keys) {
            names.push_back(name_under(key, row.subject).empty() ? "-" : name_under(key, row.subject));
        }
        rows.push_back(with_cells_of(row.totals, report.total, std::move(names)));
    }
    rows.push_back(with_cells_of(report.total, report.total, Row(keys.size())));
    rows.back().front() = "(total)";
    const usage::Time since =
        std::max(report.since.value_or(usage::Time{}), report.earliest.value_or(usage::Time{}));
    return fmt::format(
        "Since {}, from {}\n{}{}", local_text(since), dirs, table_text(columns, std::move(rows)),
        lacks_memory(report.total) ? "> marks a sum that lacks memory which Deft did not count.\n" : "");
}

std::string usage_json(const UsageReport& report) {
    const std::vector<UsageBy> keys = keys_of(report.by);
    const auto row_json = [&keys](const UsageRow& row) {
        Json json = Json::object();
        for (const UsageBy key : keys) {
            json[std::string(key_name(key))] = text_or_null(name_under(key, row.subject));
            if (key == UsageBy::user) {
                json["uid"] = row.subject.uid;
            }
        }
        json.update(totals_json(row.totals));
        return json;
    };
    return json_text({{"schema_version", usage_schema_version},
                      {"by", array_of(report.by, key_name)},
                      {"since", time_json(report.since)},
                      {"record_begins", time_json(report.earliest)},
                      {"dirs", array_of(report.dirs, valid_utf8)},
                      {"survives_reboot", report.survives_reboot},
                      {"rows", array_of(report.rows, row_json)},
                      {"total", totals_json(report.total)},
                      {"problems", array_of(report.problems, valid_utf8)}});
}

std::string usage_csv(const UsageReport& report) {
    const std::vector<UsageBy> keys = keys_of(report.by);
    std::string text;
    for (const UsageBy key : keys) {
        text.append(key_name(key)) += ',';
    }
    text += "gpu_seconds,memory_gib_hours,memory_unknown_seconds,held_seconds,deadline_misses\n";
    for (const auto& [subject, totals] : report.rows) {
        for (const UsageBy key : keys) {
            text += csv_cell(name_under(key, subject)) + ',';
        }
        text +=
            fmt::format("{:.3f},{:.6f},{:.3f},{:.3f},{:.0f}\n", totals.gpu_seconds, totals.memory_gib_hours,
                        totals.memory_unknown_seconds, totals.held_seconds, totals.misses);
    }
    // Excel reads UTF-8 only after a byte order mark, which many scripts do not expect.
    const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
    return is_ascii ? text : "\xef\xbb\xbf" + text;
}

}  // namespace deft::cli
