#include "cli/top/page.hpp"

#include <fmt/format.h>

#include "cli/status/swap.hpp"
#include "support/text.hpp"

namespace deft::cli::top {
namespace {

std::string identity_of(const DeviceUse& device, const ProcessUse& process) {
    const shm::MemberInfo* member = process.member();
    return member != nullptr ? fmt::format("{} {}.{}", device.uuid, member->slot, member->generation)
                             : fmt::format("{} {}", device.uuid, process.pid.value_or(0));
}

std::vector<std::string> notes_on(const Usage& usage) {
    std::vector<std::string> notes = usage.problems;
    if (!usage.nvml_problem.empty()) {
        notes.push_back("Only Deft's own counters are shown: " + usage.nvml_problem);
    }
    if (usage.devices.empty()) {
        notes.push_back(fmt::format("No GPU is known, and no process uses Deft in {}; see deft doctor",
                                    usage.dir.native()));
    }
    if (usage.queued != 0) {
        notes.push_back(fmt::format("Waiting for a device: {}; see deft gpus", usage.queued));
    }
    return notes;
}

void add_swap_notes(std::vector<PageLine>& page, const DeviceUse& device, Canvas canvas) {
    for (const ProcessUse& process : device.processes) {
        for (const std::string& note :
             process.under_deft ? swap_notes(*process.under_deft) : std::vector<std::string>{}) {
            page.push_back({{{canvas.show("  " + note), Style::faint}}});
        }
    }
}

}  // namespace

void sort_processes(Usage& usage, Order order) {
    for (DeviceUse& device : usage.devices) {
        sort_processes(device.processes, order);
    }
}

std::vector<PageLine> make_page(const Usage& usage, const Histories& histories, Order order, Canvas canvas,
                                bool compact) {
    std::vector<PageLine> page;
    for (const std::string& note : notes_on(usage)) {
        page.push_back({{{canvas.show(note), Style::notable}}});
    }
    const ProcessTable table(usage.devices, order, canvas);
    for (const DeviceUse& device : usage.devices) {
        if (!page.empty() && !compact) {
            page.emplace_back();
        }
        page.push_back({device_heading(device, canvas), device.uuid});
        const auto history = histories.find(device.uuid);
        for (Line& line : device_meters(device, history != histories.end() ? history->second : History{},
                                        canvas, compact)) {
            page.push_back({std::move(line)});
        }
        if (!device.processes.empty()) {
            page.push_back({table.titles()});
        }
        for (const ProcessUse& process : device.processes) {
            page.push_back({table.row(process), identity_of(device, process), &process});
        }
        add_swap_notes(page, device, canvas);
        const std::string shares = shares_text(device.accounts());
        for (const std::string_view row : split(shares, '\n')) {
            if (!row.empty()) {
                page.push_back(
                    {{{canvas.show(row), row.data() == shares.data() ? Style::faint : Style::plain}}});
            }
        }
    }
    return page;
}

}  // namespace deft::cli::top
