// deft usage: who has used how much, from the record that the processes keep.
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/usage/report.hpp"
#include "config/table_dirs.hpp"
#include "config/values.hpp"
#include "support/file.hpp"
#include "usage/record.hpp"

namespace deft::cli {
namespace {

constexpr std::string_view by_takes = "user, group, namespace, name or gpu; or several, such as user,gpu";
constexpr std::string_view since_takes = "a time such as 12h, 7d or 4w; or a date such as 2026-09-01";

std::vector<UsageBy> parse_by(const std::string& text) {
    const std::string words = lower_case(bare_value(text));
    std::vector<UsageBy> by;
    for (std::string_view word : split(words, ',')) {
        word = trimmed(word);
        word.remove_suffix(word.ends_with('s') ? 1 : 0);
        const auto* found = std::ranges::find(usage_by_names, word);
        if (found == usage_by_names.end()) {
            by.clear();
            break;
        }
        if (const auto key = static_cast<UsageBy>(found - usage_by_names.begin());
            std::ranges::count(by, key) == 0) {
            by.push_back(key);
        }
    }
    if (by.empty()) {
        throw Failure(ExitCode::usage, wrong_value("--by", by_takes, text));
    }
    return by;
}

/// In the local time zone.
std::optional<usage::Time> parse_date(const std::string& text) {
    for (const char* format :
         {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dt%H:%M", "%Y-%m-%d %T", "%Y-%m-%dt%T"}) {
        std::tm parts{};
        if (const char* rest = ::strptime(text.c_str(), format, &parts); rest != nullptr && *rest == '\0') {
            const int day = parts.tm_mday;
            parts.tm_isdst = -1;
            // It would take 30 February for a day in March, and 26-09-01 for one in antiquity.
            if (const std::time_t time = std::mktime(&parts); parts.tm_mday == day && time >= 0) {
                return usage::Time(std::chrono::seconds(time));
            }
        }
    }
    return std::nullopt;
}

usage::Time parse_since(const std::string& text) {
    const std::string value = lower_case(bare_value(text));
    constexpr std::string_view ago = " ago";
    if (const auto length =
            parse_duration(value.substr(0, value.size() - (value.ends_with(ago) ? ago.size() : 0)))) {
        return usage::now() - std::chrono::floor<std::chrono::milliseconds>(*length);
    }
    if (const auto date = parse_date(value)) {
        return *date;
    }
    throw Failure(ExitCode::usage, wrong_value("--since", since_takes, text));
}

/// Goes by the nearest folder that exists.
bool is_in_memory(std::filesystem::path dir) {
    struct statfs system {};
    while (::statfs(dir.c_str(), &system) != 0 && dir.has_relative_path()) {
        dir = dir.parent_path();
    }
    return system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
}

std::vector<std::string> record_folders(const Options& options) {
    if (options.usage_dir.empty()) {
        throw Failure(ExitCode::failure,
                      "DEFT_USAGE_DIR is off, so no record is kept; name an earlier one with --usage-dir");
    }
    std::vector<std::string> dirs{std::filesystem::absolute(options.usage_dir)};
    // A container that mounts only the tables' folder keeps its record there.
    const auto beside_tables = std::filesystem::absolute(options.dir) / usage_folder_name;
    if (std::error_code unknown; !options.usage_dir_given &&
                                 std::filesystem::is_directory(beside_tables, unknown) &&
                                 !std::filesystem::equivalent(beside_tables, dirs.front(), unknown)) {
        dirs.push_back(beside_tables);
    }
    return dirs;
}

UsageReport sum_up(const Options& options, UsageSums sums) {
    const std::vector<std::string> dirs = record_folders(options);
    std::vector<std::string> problems;
    for (const std::string& dir : dirs) {
        try {
            std::ranges::move(
                usage::read_record(dir, [&sums](const usage::Entry& entry) { sums.add(entry); }),
                std::back_inserter(problems));
        } catch (const SystemFault& fault) {
            problems.push_back(fmt::format("cannot list {}: {}", dir, fault.what()));
            if (dir == dirs.front()) {
                throw Failure(ExitCode::failure,
                              problems.back() + "; name the record's folder with --usage-dir");
            }
        }
    }
    UsageReport report = sums.report();
    report.dirs = dirs;
    report.survives_reboot = std::ranges::none_of(dirs, is_in_memory);
    report.problems = std::move(problems);
    return report;
}

void warn_of_losses(const UsageReport& report) {
    for (const std::string& problem : report.problems) {
        complain("warning: " + problem);
    }
    if (const auto dir = std::ranges::find_if(report.dirs, is_in_memory); dir != report.dirs.end()) {
        complain(fmt::format("warning: {} is in memory, and will not survive a reboot; {}", *dir,
                             dir == report.dirs.begin()
                                 ? "run `deft setup` as root, or set DEFT_USAGE_DIR to a folder on a disk"
                                 : fmt::format("mount {} in every container", report.dirs.front())));
    }
}

}  // namespace

void add_usage_command(CLI::App& app) {
    CLI::App* subcommand = app.add_subcommand("usage", "Show who has used how much GPU time and memory");
    CLI::Option* by = subcommand->add_option("--by")->type_name("WHAT")->take_last();
    by->description(fmt::format("What each row stands for.\nTakes {}.\nDefault: user.", by_takes));
    CLI::Option* since = subcommand->add_option("--since")->type_name("TIME")->take_last();
    since->description(
        fmt::format("Leave out earlier use.\nTakes {}.\nDefault: the whole record.", since_takes));
    CLI::Option* json = subcommand->add_flag("--json")->description("Print JSON");
    CLI::Option* csv =
        subcommand->add_flag("--csv")->description("Print CSV, for a spreadsheet")->excludes(json);
    subcommand->callback(
        [by, since, json, csv,
         flags = OptionFlags::only(*subcommand, "DEFT_DIR").with(*subcommand, "DEFT_USAGE_DIR")] {
            UsageSums sums(
                parse_by(by->count() > 0 ? by->results().back() : "user"),
                since->count() > 0 ? std::optional(parse_since(since->results().back())) : std::nullopt);
            const UsageReport report = sum_up(flags.apply(), std::move(sums));
            const auto format = csv->count() > 0 ? usage_csv : usage_text;
            fmt::print("{}", json->count() > 0 ? usage_json(report) : format(report));
            warn_of_losses(report);
        });
}

}  // namespace deft::cli
