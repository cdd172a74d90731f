#include <fmt/format.h>

#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "cli/doctor/probe.hpp"

namespace deft::cli::doctor {
namespace {

/// Empty if Deft knows everyone there.
std::string outsiders_on(const DeviceUse& use) {
    constexpr std::size_t few = 3;
    std::string named;
    std::size_t count = 0;
    for (const ProcessUse& process : use.processes) {
        if (process.state() == "outside" && count++ < few) {
            named += fmt::format("{}{} (PID {})", count == 1 ? ": " : ", ",
                                 process.name.empty() ? "?" : process.name, process.pid.value_or(0));
        }
    }
    if (use.outsiders.value_or(0) == 0 || !use.device) {
        return "";
    }
    return fmt::format(
        "{} has {} without Deft{}{}", use.device->label(),
        use.outsiders == 1U ? "a process" : fmt::format("{} processes", use.outsiders.value_or(0)), named,
        count > few ? ", ..." : "");
}

/// NVML refuses the list, or it leaves out processes of other PID namespaces.
bool hides_processes(const DeviceUse& use) {
    if (!use.device || !use.device->processes) {
        return use.device && use.device->usable;
    }
    std::uint64_t listed = 0;
    for (const DeviceProcess& process : *use.device->processes) {
        listed += process.memory.value_or(0);
    }
    constexpr std::uint64_t less_than_a_context = 128 * mebibyte;
    return use.memory().value_or(DeviceMemory{}).allocated > listed + less_than_a_context;
}

}  // namespace

void check_driver_and_gates(const Options& options, Findings& findings) {
    findings.push_back(ask_probe("driver", "-", "see whether nvidia-smi works, and what dmesg says"));
    findings.push_back(
        findings.back().verdict == Verdict::failed
            ? Finding{"gates", Verdict::skipped, "there is no driver to try them on"}
            : ask_probe("gates", std::filesystem::absolute(options.dir), "set DEFT_MODE=sync"));
}

void check_neighbours(const Usage& usage, Findings& findings) {
    findings.push_back(usage.nvml_problem.empty() ? Finding{"nvml", Verdict::ok, "it answers"}
                                                  : finding_from("nvml", Verdict::warning, usage.nvml_problem,
                                                                 "see whether nvidia-smi works"));
    if (!usage.nvml_problem.empty() &&
        std::ranges::none_of(usage.devices, [](const DeviceUse& use) { return use.device.has_value(); })) {
        findings.push_back({"neighbours", Verdict::skipped, "only NVML lists them"});
        return;
    }
    const std::size_t before = findings.size();
    for (const DeviceUse& use : usage.devices) {
        if (const std::string outsiders = outsiders_on(use); !outsiders.empty()) {
            findings.push_back(
                {"neighbours", Verdict::warning, outsiders,
                 fmt::format("start such programs with deft run --dir {}, or no priority holds them",
                             usage.dir.native())});
        } else if (use.device && hides_processes(use)) {
            findings.push_back(
                {"neighbours", Verdict::skipped,
                 fmt::format("not all processes on {} are visible from here", use.device->label())});
        }
    }
    if (findings.size() == before) {
        findings.push_back({"neighbours", Verdict::ok, "no process uses a GPU without Deft"});
    }
}

}  // namespace deft::cli::doctor
