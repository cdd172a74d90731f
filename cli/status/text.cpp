#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "cli/common/text_table.hpp"
#include "cli/status/format.hpp"
#include "cli/status/swap.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using std::chrono::microseconds;

constexpr std::array columns{Column{"PID", true},      Column{"USER", false},   Column{"NAME", false},
                             Column{"PRIORITY", true}, Column{"STATE", false},  Column{"MODE", false},
                             Column{"LAUNCHES", true}, Column{"GRAPHS", true},  Column{"BURSTS", true},
                             Column{"HELD", true},     Column{"SPACING", true}, Column{"DELAY", true},
                             Column{"GPU-TIME", true}, Column{"WASTED", true},  Column{"REQUESTS", true},
                             Column{"MISSES", true},   Column{"VERSION", false}};

Row row_of(const Process& process) {
    const shm::MemberInfo& member = process.member;
    return {process.identity.pid ? std::to_string(*process.identity.pid) : fmt::format("({})", member.pid),
            printable(process.user_text()),
            printable(member.name),
            std::to_string(member.priority),
            std::string(state_name(member)),
            std::string(mode_name(member)),
            std::to_string(member.launches),
            std::to_string(member.graph_launches),
            std::to_string(member.bursts),
            duration_text(member.held),
            spacing_cell(member),
            has_forecast(member) ? milliseconds_text(microseconds(member.forecast.mean_delay_us)) : "-",
            duration_text(member.gpu_time),
            duration_text(member.wasted),
            std::to_string(member.requests),
            counts_misses(member) ? std::to_string(member.traffic.misses) : "-",
            printable(member.version)};
}

std::string process_table(const std::vector<Process>& processes) {
    std::vector<Row> rows;
    std::transform(processes.begin(), processes.end(), std::back_inserter(rows), row_of);
    return table_text(columns, std::move(rows));
}

std::string deadline_notes(const std::vector<Process>& processes) {
    std::string text;
    for (const Process& process : processes) {
        const shm::MemberInfo& member = process.member;
        if (member.traffic.deadline_us != 0 && member.traffic.deadline_us < member.traffic.latency_us) {
            text += fmt::format("  Note: {}.\n",
                                out_of_reach_text(describe(process), microseconds(member.traffic.deadline_us),
                                                  microseconds(member.traffic.latency_us)));
        }
        if (member.forecast.obstacle_us != 0) {
            text += fmt::format(
                "  Note: a more urgent deadline cannot be met beside {}: its kernel {} runs for {}.\n",
                describe(process), printable(member.obstacle),
                milliseconds_text(microseconds(member.forecast.obstacle_us)));
        }
    }
    return text;
}

std::string graph_notes(const std::vector<Process>& processes) {
    std::string text;
    for (const Process& process : processes) {
        if (process.member.graph_limit != shm::GraphLimit::none) {
            text += fmt::format("  Note: a graph of {} cannot be preempted inside, because {}.\n",
                                describe(process), shm::describe(process.member.graph_limit));
        }
    }
    return text;
}

std::string memory_notes(const std::vector<Process>& processes) {
    std::string text;
    for (const Process& process : processes) {
        for (const std::string& note : swap_notes(process)) {
            text += fmt::format("  Note: {}\n", note);
        }
    }
    return text;
}

std::string never_idle_notes(const std::vector<Process>& processes) {
    std::string text;
    for (const Process& process : processes) {
        if (process.member.quiet_for >= std::chrono::seconds(1)) {
            text += fmt::format(
                "  Note: {} has held others for {} with no sign of progress. If its kernel is waiting for a "
                "peer, as "
                "in a pipeline's receive, Deft cannot tell that from work: let it wait on the host, or give "
                "the "
                "others a larger DEFT_MIN_SHARE.\n",
                describe(process), duration_text(process.member.quiet_for));
        }
        if (!never_idle(process.member) || process.member.state == shm::MemberState::paused) {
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

std::string spacing_cell(const shm::MemberInfo& member) {
    const Spacing setting = member.tuning.spacing();
    const Spacing in_use{member.forecast.spacing_kernels, microseconds(member.forecast.spacing_us)};
    const bool chosen = setting == Spacing{} && in_use != Spacing{};
    return chosen ? fmt::format("auto:{}", spacing_text(in_use)) : spacing_text(setting);
}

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
        text += fmt::format("{}{}\n{}{}{}{}", text.empty() ? "" : "\n", printable(gpu.table.gpu_uuid),
                            process_table(gpu.processes), never_idle_notes(gpu.processes),
                            deadline_notes(gpu.processes), graph_notes(gpu.processes));
        text += memory_notes(gpu.processes);
        if (const std::string shares = shares_text(gpu.accounts()); !shares.empty()) {
            text += '\n' + shares;
        }
        any_invisible |= std::any_of(gpu.processes.begin(), gpu.processes.end(),
                                     [](const Process& process) { return !process.identity.pid; });
    }
    for (const shm::TableFile& table : survey.other_releases) {
        text += fmt::format("Note: {}.\n", printable(shm::other_release_text(table)));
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
