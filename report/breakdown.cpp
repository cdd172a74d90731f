#include "report/breakdown.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace deft::report {
namespace {

// The most that goes to each, of the time in which queued work did not run.
constexpr double sync_latency = 50e-6;
constexpr double gap_between_kernels = 2e-6;

double in_seconds(nanoseconds time) {
    return std::max(std::chrono::duration<double>(time).count(), 0.0);
}

double sum_of(const ByPart<double>& seconds) {
    return std::accumulate(seconds.values.begin(), seconds.values.end(), 0.0);
}

void scale(ByPart<double>& seconds, double factor) {
    for (double& value : seconds.values) {
        value *= factor;
    }
}

double share(double part, double whole) {
    return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 1.0;
}

std::optional<double> median_of(const TimeHistogram& histogram) {
    constexpr std::uint64_t enough = 8;
    const std::uint64_t total = std::accumulate(histogram.counts.begin(), histogram.counts.end(), 0UL);
    std::uint64_t passed = 0;
    for (std::size_t bucket = 0; total >= enough && bucket < histogram.counts.size(); ++bucket) {
        passed += histogram.counts[bucket];
        if (passed > total / 2) {
            return in_seconds(histogram.sums[bucket]) / static_cast<double>(histogram.counts[bucket]);
        }
    }
    return std::nullopt;
}

/// Count times duration, with the final durations, which are better than those that the timeline had.
struct WorkTime {
    double kernels = 0;
    double copies = 0;
    bool timed = false;
};

/// The mean duration of each function on each GPU, which stands in for its shapes that got no sample.
class UsualDurations {
public:
    explicit UsualDurations(const Recording& recording) : recording_(recording) {
        for (const WorkRecord& work : recording.work) {
            if (const auto seconds = measured(work)) {
                Sum& sum = sums_[{work.gpu, work.name.text()}];
                sum.seconds += *seconds * static_cast<double>(work.count);
                sum.count += static_cast<double>(work.count);
            }
        }
    }

    [[nodiscard]] std::optional<double> seconds_of(const WorkRecord& work) const {
        const auto own = measured(work);
        const auto usual = sums_.find({work.gpu, work.name.text()});
        return own || usual == sums_.end() ? own : usual->second.seconds / usual->second.count;
    }

private:
    struct Sum {
        double seconds = 0;
        double count = 0;
    };

    [[nodiscard]] std::optional<double> measured(const WorkRecord& work) const {
        const auto duration = work.gpu < recording_.gpus.size() && work.count != 0
                                  ? work.duration(recording_.gpus.items[work.gpu].timing_overhead)
                                  : std::nullopt;
        return duration ? std::optional(in_seconds(*duration)) : std::nullopt;
    }

    const Recording& recording_;
    std::map<std::pair<std::uint32_t, std::string>, Sum> sums_;
};

ByPart<double> split(const GpuRecord& gpu, const WorkTime& work, double wall_seconds) {
    const TimeTotals& totals = gpu.totals;
    ByPart<double> seconds;
    std::ranges::transform(totals.idle.values, seconds.values.begin(), in_seconds);
    const double occupied = in_seconds(totals.occupied);
    const double idle = sum_of(seconds);

    const double covered = in_seconds(totals.kernels_covered);
    double kernels = work.timed ? work.kernels * share(covered, in_seconds(totals.kernels_summed))
                                : std::max(occupied - in_seconds(totals.held), 0.0);
    double copies =
        work.copies * share(in_seconds(totals.all_covered) - covered, in_seconds(totals.copies_summed));
    // Work that the timeline underrated ran in time that it took for idle.
    kernels = std::min(kernels, occupied + idle);
    copies = std::min(copies, occupied + idle - kernels);
    scale(seconds, share(occupied + idle - kernels - copies, idle));
    seconds[Part::busy] += kernels;
    seconds[Part::copies] += copies;

    double stalled = std::max(occupied - kernels - copies, 0.0);
    const auto explain = [&](Part part, double most) {
        const double taken = std::min(stalled, most);
        seconds[part] += taken;
        stalled -= taken;
    };
    explain(Part::held, in_seconds(totals.held));
    explain(Part::syncs, sync_latency * static_cast<double>(gpu.counts.syncs));
    explain(Part::launches, gap_between_kernels * static_cast<double>(gpu.counts.launches));
    explain(Part::other, stalled);

    scale(seconds, share(wall_seconds, sum_of(seconds)));  // A child may outlive the command.
    seconds[Part::start_up] += std::max(wall_seconds - sum_of(seconds), 0.0);
    return seconds;
}

SyncUse use_of(const SyncRecord& sync, const Recording& recording) {
    SyncUse use{recording.pid, sync.call.text(), sync.count, in_seconds(sync.waited), {}};
    for (const Frame& frame : sync.frames) {
        const bool known = frame.module < recording.modules.size();
        use.stack.push_back({known ? recording.modules.items[frame.module].text() : "", frame.address});
    }
    if (const std::size_t place = sync.opencl_device - std::size_t{1};
        place < recording.opencl.devices.size()) {
        use.opencl_device = recording.opencl.devices.items[place].number;
    }
    return use;
}

void add_opencl(Breakdown& breakdown, const Recording& recording) {
    for (const OpenclDeviceRecord& device : recording.opencl.devices) {
        breakdown.opencl_devices.push_back({recording.pid, recording.name.text(), device.number,
                                            device.uuid.text(), device.name.text(), device.enqueues.count,
                                            device.launches, device.moves, in_seconds(device.enqueues.time),
                                            in_seconds(device.longest), median_of(device.launch_times)});
    }
    for (const OpenclFinding& finding : find_opencl_causes(recording)) {
        breakdown.opencl_findings.push_back(finding);
    }
    std::ranges::sort(breakdown.opencl_devices, {},
                      [](const OpenclUse& use) { return std::pair(use.pid, use.number); });
    std::ranges::stable_sort(breakdown.opencl_findings, std::greater(), &OpenclFinding::seconds);
    std::ranges::stable_sort(breakdown.enqueues, std::greater(), &SyncUse::seconds);
}

}  // namespace

void Breakdown::add(const Recording& recording) {
    std::map<std::string, KernelUse> by_name;
    for (const KernelUse& kernel : kernels) {
        by_name[kernel.name] = kernel;
    }
    std::vector<WorkTime> times(recording.gpus.size());
    const UsualDurations durations(recording);
    for (const WorkRecord& work : recording.work) {
        const auto duration = durations.seconds_of(work);
        if (!duration || work.count == 0) {
            continue;
        }
        const double seconds = *duration * static_cast<double>(work.count);
        WorkTime& time = times[work.gpu];
        time.timed = true;
        (work.is_copy != 0 ? time.copies : time.kernels) += seconds;
        if (work.is_copy == 0) {
            KernelUse& kernel = by_name[work.name.text()];
            kernel = {work.name.text(), kernel.count + work.count, kernel.seconds + seconds};
        }
    }
    kernels.clear();
    for (auto& [name, kernel] : by_name) {
        kernels.push_back(std::move(kernel));
    }

    for (std::size_t index = 0; index < times.size(); ++index) {
        const GpuRecord& gpu = recording.gpus.items[index];
        if (gpu.counts.launches + gpu.counts.copies != 0) {
            gpus.push_back({recording.pid, recording.name.text(), gpu.ordinal, gpu.uuid.text(),
                            gpu.name.text(), split(gpu, times[index], wall_seconds), gpu.counts,
                            median_of(gpu.launch_times), times[index].timed || gpu.counts.launches == 0});
        }
    }
    for (const SyncRecord& sync : recording.syncs) {
        (sync.opencl_device != 0 ? enqueues : syncs).push_back(use_of(sync, recording));
    }
    add_opencl(*this, recording);
    std::ranges::sort(gpus, {}, [](const GpuUse& use) { return std::pair(use.pid, use.ordinal); });
    std::ranges::stable_sort(kernels, std::greater(), &KernelUse::seconds);
    std::ranges::stable_sort(syncs, std::greater(), &SyncUse::seconds);
}

ByPart<double> Breakdown::mean_seconds() const {
    ByPart<double> mean;
    for (const GpuUse& use : gpus) {
        for (const PartName& name : part_names) {
            mean[name.part] += use.seconds[name.part] / static_cast<double>(gpus.size());
        }
    }
    return mean;
}

double working_seconds(const ByPart<double>& seconds) {
    return std::max(sum_of(seconds) - seconds[Part::start_up], 0.0);
}

}  // namespace deft::report
