#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "cli/status_format.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

struct Column {
    std::string_view title;
    bool numeric;
};

constexpr std::array columns{Column{"PID", true},      Column{"USER", false},  Column{"NAME", false},
                             Column{"PRIORITY", true}, Column{"STATE", false}, Column{"MODE", false},
                             Column{"LAUNCHES", true}, Column{"GRAPHS", true}, Column{"BURSTS", true},
                             Column{"HELD", true}};

using Row = std::array<std::string, columns.size()>;

std::string duration_text(std::chrono::nanoseconds time) {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time).count();
    if (seconds < 1) {
        return fmt::format("{}ms", std::chrono::duration_cast<std::chrono::milliseconds>(time).count());
    }
    if (seconds < 60) {
        return fmt::format("{:.1f}s", in_seconds(time));
    }
    if (seconds < 3600) {
        return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
    }
    return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

Row row_of(const Process& process) {
    const shm::MemberInfo& member = process.member;
    return {process.identity.pid ? std::to_string(*process.identity.pid) : fmt::format("({})", member.pid),
            printable(process.user.value_or(std::to_string(process.identity.uid))),
            printable(member.name),
            std::to_string(member.priority),
            std::string(state_name(member)),
            std::string(mode_name(member)),
            std::to_string(member.launches),
            std::to_string(member.graph_launches),
            std::to_string(member.bursts),
            duration_text(member.held)};
}

/// Terminal cells as fmt counts them, found from how much padding it adds.
std::size_t display_width(const std::string& text) {
    const std::size_t padding = fmt::formatted_size("{:<{}}", text, text.size()) - text.size();
    return text.size() - padding;
}

std::string table_text(const std::vector<Process>& processes) {
    std::vector<Row> rows(1);
    std::transform(columns.begin(), columns.end(), rows.front().begin(),
                   [](const Column& column) { return column.title; });
    std::transform(processes.begin(), processes.end(), std::back_inserter(rows), row_of);

    std::array<std::size_t, columns.size()> widths{};
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            widths[i] = std::max(widths[i], display_width(row[i]));
        }
    }
    std::string text;
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            text += columns[i].numeric ? fmt::format("  {:>{}}", row[i], widths[i])
                                       : fmt::format("  {:<{}}", row[i], widths[i]);
        }
        text += '\n';
    }
    return text;
}

std::string never_idle_notes(const std::vector<Process>& processes) {
    std::string text;
    for (const Process& process : processes) {
        if (!never_idle(process.member)) {
            continue;
        }
        const bool holds_others = process.member.priority > processes.back().member.priority;
        text += fmt::format("  Note: {} has not been idle for {}{}.\n", describe(process),
                            duration_text(process.member.active_for),
                            holds_others ? ", so less urgent processes get only their minimum share" : "");
    }
    return text;
}

}  // namespace

std::string describe(const Process& process) {
    const std::string name = printable(process.member.name);
    return process.identity.pid ? fmt::format("{} (PID {})", name, *process.identity.pid)
                                : fmt::format("{} (PID {} in another namespace)", name, process.member.pid);
}

std::string status_text(const Survey& survey) {
    std::string text;
    bool any_invisible = false;
    for (const Gpu& gpu : survey.gpus) {
        if (gpu.processes.empty()) {
            continue;
        }
        text += fmt::format("{}{}\n{}{}", text.empty() ? "" : "\n", printable(gpu.table.gpu_uuid),
                            table_text(gpu.processes), never_idle_notes(gpu.processes));
        any_invisible |= std::any_of(gpu.processes.begin(), gpu.processes.end(),
                                     [](const Process& process) { return !process.identity.pid; });
    }
    if (any_invisible) {
        text +=
            "\nA PID in brackets belongs to a PID namespace that is not visible from here; "
            "give deft set the name.\n";
    }
    if (text.empty() && survey.problems.empty()) {
        return fmt::format(
            "No process is using Deft in {}.\n"
            "A process appears once it uses a GPU: deft run --priority high -- COMMAND\n"
            "If yours were given another folder, pass it as --dir.\n",
            printable(survey.dir.native()));
    }
    return text;
}

}  // namespace deft::cli
