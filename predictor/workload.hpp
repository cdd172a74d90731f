// What the predictor knows of processes, as plain values.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace deft::predictor {

enum class PointKind : std::uint8_t { gate, sync };

/// One submission: a kernel, a copy, a fill or a graph.
struct Launch {
    std::chrono::nanoseconds gpu_time{0};
    std::chrono::nanoseconds host_time{0};  ///< Since the previous launch or wait, without Deft's share.
    std::uint32_t name = 0;                 ///< An index into Workload::names.
    bool after_wait = false;                ///< The application had waited for all earlier work.
    bool graph = false;
    bool graph_node = false;  ///< A later node of the graph before it, where only a gate can go.

    bool operator==(const Launch&) const = default;
};

/// A process's latest few requests, whole and in order.
struct Workload {
    std::vector<Launch> launches;  ///< Empty until the process has been profiled.
    std::uint32_t requests = 1;    ///< How many requests the launches make up; at least 1.
    std::vector<std::string> names;

    bool operator==(const Workload&) const = default;
};

/// What one point costs. The defaults are an H200's, and stand until a point has been timed.
struct PointCosts {
    std::chrono::nanoseconds gate_gpu{2700};
    std::chrono::nanoseconds gate_host{3500};
    std::chrono::nanoseconds sync{10'000};  ///< How long the GPU idles.

    bool operator==(const PointCosts&) const = default;
};

/// Traffic::bursts counts no further.
inline constexpr std::uint32_t most_bursts = 1000;

/// What a process asks of the GPU, as those below it need to know.
struct Traffic {
    double rate_hz = 0;
    std::chrono::nanoseconds latency{0};  ///< Of a request when undisturbed; 0 until known.
    /// What a request loses to another process being on the GPU, even one that stops at once: the context
    /// switch, cold caches and lowered clocks. The default stands until it has been measured.
    std::chrono::nanoseconds switch_cost{150'000};
    bool switch_measured = false;
    std::optional<std::chrono::nanoseconds> deadline;
    /// The part of the time to spare before the deadline that others may use. Misses lower it.
    double trust = 0.8;
    /// The mean time that a request takes from the others, without the switches; 0 until known. It is less
    /// than the latency if they run while the host launches, and more if requests queue up.
    std::chrono::nanoseconds taken{0};
    std::uint32_t bursts = 1;  ///< In a request; at least 1. Each pays for a switch, and may have to wait.

    /// What is left of the deadline for each wait; negative if it cannot be met. Needs a deadline.
    [[nodiscard]] std::chrono::nanoseconds slack() const {
        return (deadline.value_or(std::chrono::nanoseconds(0)) - latency) / bursts - switch_cost;
    }

    /// How long a request keeps the others off the GPU. The switch back has no lowered clocks to pay for.
    [[nodiscard]] std::chrono::nanoseconds hold() const {
        return (taken.count() > 0 ? taken : latency) +
               bursts * (switch_cost + std::min(switch_cost, Traffic{}.switch_cost));
    }

    bool operator==(const Traffic&) const = default;
};

/// A process that preempts the one being planned for.
struct Rival {
    int priority = 0;
    Traffic traffic;
};

/// How long the driver lets one process run while another waits.
inline constexpr std::chrono::microseconds time_slice{2100};

}  // namespace deft::predictor
