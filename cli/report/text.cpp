#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "cli/common/text_table.hpp"
#include "cli/report/format.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using report::Part;

std::string time_text(double seconds) {
    if (seconds < 1e-3) {
        return fmt::format("{:.1f}us", seconds * 1e6);
    }
    return seconds < 1 ? fmt::format("{:.1f}ms", seconds * 1e3) : fmt::format("{:.2f}s", seconds);
}

double share_of(double part, double whole) {
    return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0;
}

std::string percent_text(double part, double whole) {
    return fmt::format("{:.0f}%", 100 * share_of(part, whole));
}

std::string chart(const report::Breakdown& breakdown) {
    constexpr double full_bar = 40;
    const report::ByPart<double> seconds = breakdown.mean_seconds();
    std::string text;
    for (const report::PartName& name : report::part_names) {
        const double time = seconds[name.part];
        const auto length = std::lround(full_bar * share_of(time, breakdown.wall_seconds));
        text += fmt::format("  {:<28}{:>9}{:>6}{}{}\n", name.title, time > 0 ? time_text(time) : "-",
                            percent_text(time, breakdown.wall_seconds), length > 0 ? "  " : "",
                            std::string(static_cast<std::size_t>(length), '#'));
    }
    return text;
}

std::string verdict(const RunReport& run) {
    const report::ByPart<double> seconds = run.breakdown.mean_seconds();
    const double working = report::working_seconds(seconds);
    std::string text = fmt::format("Start-up and exit aside, the GPU was busy for {} of the time.\n",
                                   percent_text(seconds[Part::busy], working));
    if (const auto& cause = run.diagnosis.cause) {
        text += fmt::format("Main cause: {} ({}).\n", report::name_of(*cause).title,
                            percent_text(seconds[*cause], working));
    } else {
        text += "Nothing much keeps it idle.\n";
    }
    for (const report::SlowLaunches& slow : run.diagnosis.slow_launches) {
        const report::GpuUse& use = run.breakdown.gpus.at(slow.gpu);
        text += fmt::format("Launches are slow on GPU {} ({}) in PID {}: {}, against {} on the others.\n",
                            use.ordinal, printable(use.uuid), use.pid, time_text(slow.seconds),
                            time_text(slow.usual_seconds));
    }
    for (const std::string_view advice : run.diagnosis.advice) {
        text += fmt::format("  - {}\n", advice);
    }
    if (!std::ranges::all_of(run.breakdown.gpus, &report::GpuUse::timed)) {
        text += "Kernels could not be timed, so only the waits for them count as busy.\n";
    }
    return text;
}

std::string gpu_table(const std::vector<report::GpuUse>& gpus) {
    constexpr std::array columns{
        Column{"PID", true},      Column{"NAME", false},     Column{"GPU", true},   Column{"BUSY", true},
        Column{"LAUNCHES", true}, Column{"EACH", true},      Column{"SYNCS", true}, Column{"COPIES", true},
        Column{"PAGEABLE", true}, Column{"ALLOC+FREE", true}};
    std::vector<Row> rows;
    rows.reserve(gpus.size());
    for (const report::GpuUse& use : gpus) {
        rows.push_back({std::to_string(use.pid), printable(use.process), std::to_string(use.ordinal),
                        percent_text(use.seconds[Part::busy], report::working_seconds(use.seconds)),
                        std::to_string(use.counts.launches),
                        use.launch_seconds ? time_text(*use.launch_seconds) : "?",
                        std::to_string(use.counts.syncs), std::to_string(use.counts.copies),
                        std::to_string(use.counts.pageable_copies), std::to_string(use.counts.allocations)});
    }
    return table_text(columns, std::move(rows));
}

/// Templates make names of many lines; the JSON has more of them.
std::string short_name(std::string_view name) {
    constexpr std::size_t longest = 100;
    return printable(name.substr(0, longest)) + (name.size() > longest ? "..." : "");
}

std::string kernel_table(const std::vector<report::KernelUse>& kernels) {
    constexpr std::array columns{Column{"TOTAL", true}, Column{"LAUNCHES", true}, Column{"MEAN", true},
                                 Column{"KERNEL", false}};
    std::vector<Row> rows;
    rows.reserve(kernels.size());
    for (const report::KernelUse& kernel : kernels) {
        rows.push_back({time_text(kernel.seconds), std::to_string(kernel.count),
                        time_text(kernel.seconds / static_cast<double>(kernel.count)),
                        short_name(kernel.name)});
    }
    return rows.empty() ? "" : "\nKernels with the most GPU time\n" + table_text(columns, std::move(rows));
}

std::string place_text(const report::CodePlace& place) {
    const std::string module = printable(std::filesystem::path(place.module).filename().native());
    if (place.function.empty()) {
        return fmt::format("{}+{:#x}", module, place.address);
    }
    return fmt::format("{} ({})", short_name(place.function),
                       place.line.empty() ? module : printable(place.line));
}

std::string stack_list(std::string_view title, const std::vector<report::SyncUse>& syncs) {
    constexpr std::size_t most_syncs = 3;
    constexpr std::size_t most_frames = 10;
    std::string text = syncs.empty() ? "" : fmt::format("\n{}\n", title);
    for (const report::SyncUse& sync : std::span(syncs).first(std::min(syncs.size(), most_syncs))) {
        text += fmt::format(
            "  {} in {} x {}{}, PID {}\n", time_text(sync.seconds), sync.count, printable(sync.call),
            sync.opencl_device ? fmt::format(" on device {}", *sync.opencl_device) : "", sync.pid);
        for (const auto& place : std::span(sync.stack).first(std::min(sync.stack.size(), most_frames))) {
            text += fmt::format("      {}\n", place_text(place));
        }
    }
    return text;
}

std::string opencl_text(const report::Breakdown& breakdown) {
    constexpr std::array columns{Column{"PID", true},      Column{"NAME", false}, Column{"DEVICE", true},
                                 Column{"ENQUEUES", true}, Column{"TOTAL", true}, Column{"LAUNCH", true},
                                 Column{"LONGEST", true},  Column{"MOVES", true}, Column{"MODEL", false}};
    std::vector<Row> rows;
    rows.reserve(breakdown.opencl_devices.size());
    for (const report::OpenclUse& use : breakdown.opencl_devices) {
        rows.push_back({std::to_string(use.pid), printable(use.process), std::to_string(use.number),
                        std::to_string(use.enqueues), time_text(use.seconds),
                        use.launch_seconds ? time_text(*use.launch_seconds) : "?",
                        time_text(use.longest_seconds), std::to_string(use.moves),
                        printable(use.device_name)});
    }
    if (rows.empty()) {
        return "";
    }
    std::string text = "\nTime in OpenCL's enqueue calls\n" + table_text(columns, std::move(rows)) + "\n";
    for (const report::OpenclFinding& finding : breakdown.opencl_findings) {
        text +=
            fmt::format("{}.\n  {} {} in PID {}; the calls took {} of {}.\n  - {}\n", finding.cause->title,
                        finding.count, finding.cause->counted, finding.pid, time_text(finding.seconds),
                        time_text(finding.working_seconds), finding.cause->advice);
    }
    if (breakdown.opencl_findings.empty()) {
        text += "Deft sees no cause of slow enqueues.\n";
    }
    return text + stack_list("Enqueues that took the most time", breakdown.enqueues);
}

}  // namespace

std::string report_text(const RunReport& run) {
    const report::Breakdown& breakdown = run.breakdown;
    const std::string heading =
        fmt::format("\n{} ran for {}{}", printable(fmt::format("{}", fmt::join(run.command, " "))),
                    time_text(breakdown.wall_seconds),
                    run.exit_code != 0 ? fmt::format(", and ended with status {}", run.exit_code) : "");
    const std::string rest =
        opencl_text(breakdown) + stack_list("Syncs with the longest waits", breakdown.syncs);
    if (breakdown.gpus.empty() && !breakdown.opencl_devices.empty()) {
        return heading + ".\n" + rest;
    }
    if (breakdown.gpus.empty()) {
        return heading +
               ". It gave no GPU any work that Deft saw.\n"
               "If it uses one, see that it keeps LD_PRELOAD and DEFT_RECORDINGS, and run deft doctor.\n";
    }
    return fmt::format("{}{}.\n\n{}\n{}\n{}{}{}", heading,
                       breakdown.gpus.size() > 1 ? "; the times are means over its processes and GPUs" : "",
                       chart(breakdown), verdict(run), gpu_table(breakdown.gpus),
                       kernel_table(breakdown.kernels), rest);
}

}  // namespace deft::cli
