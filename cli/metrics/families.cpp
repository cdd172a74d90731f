#include "cli/metrics/families.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/metrics/pod.hpp"

namespace deft::cli::metrics {
namespace {

class Collector {
public:
    /// For the series that follow.
    void label(Labels labels) {
        std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
        labels_ = std::move(labels);
    }

    template <typename Number>
    void add(std::string_view name, std::string_view help, const std::optional<Number>& value) {
        if (value) {
            add(name, help, *value);
        }
    }

    template <typename Number>
    void add(std::string_view name, std::string_view help, Number value) {
        series_of(name, help).push_back({labels_, static_cast<double>(value)});
    }

    void add_histogram(std::string_view name, std::string_view help, const shm::BurstCounts& counts) {
        std::vector<Series>& series = series_of(name, help);
        double so_far = 0;
        for (std::size_t index = 0; index < counts.buckets.size(); ++index) {
            so_far += static_cast<double>(counts.buckets.at(index));
            series.push_back({labels_, so_far, "_bucket"});
            series.back().labels.emplace_back("le",
                                              index < shm::burst_bounds_us.size()
                                                  ? fmt::format("{}", shm::burst_bounds_us.at(index) / 1e6)
                                                  : "+Inf");
        }
        series.push_back({labels_, static_cast<double>(counts.total_ns) / 1e9, "_sum"});
        series.push_back({labels_, so_far, "_count"});
    }

    std::vector<Family> take() { return std::move(families_); }

private:
    std::vector<Series>& series_of(std::string_view name, std::string_view help) {
        const auto family = std::ranges::find(families_, name, &Family::name);
        return family != families_.end() ? family->series : families_.emplace_back(Family{name, help}).series;
    }

    Labels labels_;
    std::vector<Family> families_;
};

std::optional<double> seconds_unless_zero(std::uint32_t micros) {
    return micros != 0 ? std::optional(in_seconds(std::chrono::microseconds(micros))) : std::nullopt;
}

void add_device(Collector& out, const DeviceUse& use) {
    out.label({{"gpu_uuid", use.uuid},
               {"gpu", use.device ? use.device->label() : ""},
               {"model", use.device ? use.device->name : ""}});
    out.add("deft_gpu_info", "A GPU or MIG instance.", 1);
    out.label({{"gpu_uuid", use.uuid}});
    out.add("deft_gpu_utilization_ratio",
            "Share of the time in which a kernel ran; from Deft's samples where NVML gives none.",
            use.compute);
    out.add("deft_gpu_memory_copy_utilization_ratio",
            "Share of the time in which memory was read or written.", use.sensors.memory_copy);
    if (const auto memory = use.memory()) {
        out.add("deft_gpu_memory_used_bytes", "Device memory in use.", used_bytes(*memory));
        out.add("deft_gpu_memory_size_bytes", "All device memory.", memory->total);
    }
    out.add("deft_gpu_power_watts", "Power that the whole GPU draws.", use.sensors.watts);
    out.add("deft_gpu_power_limit_watts", "Power that the whole GPU may draw.", use.sensors.watt_limit);
    out.add("deft_gpu_temperature_celsius", "Temperature of the whole GPU.", use.sensors.celsius);
    out.add("deft_gpu_outside_processes", "Processes that use the device without Deft.", use.outsiders);
    for (const auto& [user, time] : use.users) {
        out.label({{"gpu_uuid", use.uuid}, {"user", user}});
        out.add("deft_user_busy_seconds_total", "GPU time of the user's processes.", time.busy_seconds);
        out.add("deft_user_reserved_idle_seconds_total",
                "Time in which the user had reserved the device and had no work for it.",
                time.reserved_idle_seconds);
    }
    for (const std::string& user : use.holders) {
        out.label({{"gpu_uuid", use.uuid}, {"user", user}});
        out.add("deft_user_reserved", "The user has reserved the device.", 1);
    }
}

void add_account(Collector& out, const DeviceUse& device, const AccountShare& share) {
    // Two containers may each have a process of that number.
    out.label({{"gpu_uuid", device.uuid},
               {"kind", std::string(name_of(share.kind))},
               {"account", share.name},
               {"account_id", fmt::format("{:016x}", share.id)},
               {"priority", std::to_string(share.priority)}});
    out.add("deft_account_weight", "The account's weight among its equals.", share.weight);
    out.add("deft_account_due_share_ratio",
            "Share of the device's time that it is due beside the busy accounts.", share.due);
    out.add("deft_account_actual_share_ratio", "Share of the device's time that it had in the last 2 s.",
            share.actual);
    if (share.limit < 1) {
        out.add("deft_account_compute_limit_ratio", "The most of the device's time that it may have.",
                share.limit);
    }
}

void add_member(Collector& out, const shm::MemberInfo& member) {
    out.add("deft_process_priority", "From 0 to 100; the higher wins.", member.priority);
    out.add("deft_process_launches_total", "Kernels launched outside graphs.", member.launches);
    out.add("deft_process_graph_launches_total", "Graphs launched.", member.graph_launches);
    out.add("deft_process_copies_total", "Copies and fills.", member.copies);
    out.add("deft_process_bursts_total", "Bursts of work.", member.bursts);
    out.add_histogram("deft_process_burst_duration_seconds", "Length of the bursts that have ended.",
                      member.burst_lengths);
    out.add("deft_process_requests_total", "Requests that have ended, each of one or more bursts.",
            member.requests);
    out.add_histogram("deft_process_request_duration_seconds", "Length of the requests that have ended.",
                      member.request_lengths);
    out.add("deft_process_points_total", "Preemption points placed.", member.points);
    out.add("deft_process_held_seconds_total", "Time with work held for a more urgent process.",
            in_seconds(member.held));
    out.add("deft_process_wasted_seconds_total", "Time in which it held others and left the GPU idle.",
            in_seconds(member.wasted));
    out.add("deft_process_gpu_seconds_total", "GPU time of its work.", in_seconds(member.gpu_time));
    out.add("deft_process_idle_seconds", "Time since the last burst.", in_seconds(member.idle_for));
    out.add("deft_process_burst_age_seconds", "Length of the current burst so far.",
            in_seconds(member.active_for));
    if (const auto deadline = seconds_unless_zero(member.traffic.deadline_us)) {
        out.add("deft_process_deadline_seconds", "Deadline for one request.", deadline);
        out.add("deft_process_deadline_misses_total", "Requests that took longer than the deadline.",
                member.traffic.misses);
    }
    if (has_forecast(member)) {
        const shm::Forecast& forecast = member.forecast;
        out.add("deft_process_spacing_seconds", "GPU time between preemption points.",
                seconds_unless_zero(forecast.spacing_us));
        out.add("deft_process_spacing_kernels", "Kernels between preemption points.",
                forecast.spacing_kernels != 0 ? std::optional(forecast.spacing_kernels) : std::nullopt);
        out.add("deft_process_predicted_delay_seconds",
                "Mean delay that the process is predicted to cause a more urgent one.",
                seconds_unless_zero(forecast.mean_delay_us));
    }
}

void add_swap(Collector& out, Labels labels, const shm::SwapInfo& swap) {
    out.add("deft_process_resident_bytes", "The memory that DEFT_SWAP follows, and that is on the device.",
            swap.resident);
    out.add("deft_process_swapped_bytes", "The device memory that is on the host.", swap.swapped);
    out.add("deft_process_anchored_bytes", "The resident memory that cannot be swapped.", swap.anchored);
    out.add("deft_process_evictions_total", "Times that it was stopped to make room.", swap.evictions);
    out.add("deft_process_moved_bytes_total", "Device memory moved to the host.", swap.moved);
    if (swap.swapped != 0 && swap.for_pid != 0) {
        labels.emplace_back("for_name", swap.for_name);
        labels.emplace_back("for_pid", std::to_string(swap.for_pid));
        out.label(std::move(labels));
        out.add("deft_process_made_room_for", "It is swapped, and last made room for that process.", 1);
    }
}

void add_process(Collector& out, const DeviceUse& device, const ProcessUse& process) {
    const Pod pod =
        process.pid ? pod_of(std::filesystem::path("/proc") / std::to_string(*process.pid)) : Pod{};
    const shm::MemberInfo* member = process.member();
    // The slot tells apart two containers' processes that have one name, and no PID here.
    Labels labels{{"gpu_uuid", device.uuid},
                  {"pid", process.pid ? std::to_string(*process.pid) : ""},
                  {"slot", member != nullptr ? std::to_string(member->slot) : ""},
                  {"name", process.name},
                  {"user", process.user},
                  {"pod", pod.name},
                  {"namespace", pod.name_space}};
    out.label(labels);
    out.add("deft_process_memory_bytes", "Device memory in use, by NVML.", process.memory);
    out.add("deft_process_context_memory_bytes", "The part of it that the application did not allocate.",
            process.context_memory());
    out.add("deft_process_busy_seconds_total", "Its GPU time since the exporter began.",
            process.busy_seconds);
    if (member != nullptr) {
        add_member(out, *member);
    }
    if (member != nullptr && member->swap) {
        add_swap(out, labels, *member->swap);
    }
    labels.emplace_back("state", process.state());
    out.label(labels);
    out.add("deft_process_state", "The process is in this state.", 1);
}

}  // namespace

std::vector<Family> families_of(const Usage& usage) {
    Collector out;
    out.add("deft_nvml_up", "Whether NVML answers for every GPU.", usage.nvml_problem.empty());
    out.add("deft_unreadable_files", "Files in the table's folder that could not be read.",
            usage.problems.size());
    out.add("deft_queued_processes", "Processes that wait for a device.", usage.queued);
    out.label({{"version", DEFT_VERSION}});
    out.add("deft_build_info", "The release of the deft command.", 1);
    for (const DeviceUse& device : usage.devices) {
        add_device(out, device);
        for (const AccountShare& share : device.accounts()) {
            add_account(out, device, share);
        }
        for (const ProcessUse& process : device.processes) {
            add_process(out, device, process);
        }
    }
    return out.take();
}

}  // namespace deft::cli::metrics
