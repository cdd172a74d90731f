#include "predictor/graph_plan.hpp"

#include <algorithm>

#include "predictor/point_spacer.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using Role = GraphNode::Role;
using Inlet = GraphNode::Inlet;

// What each adds to the time between two nodes, on an H200.
constexpr nanoseconds event_node_time = 2200ns;
constexpr nanoseconds gate_node_time = 2000ns;
constexpr nanoseconds shortest_node = 500ns;

/// Parents come before their children.
std::vector<std::uint32_t> running_order(const GraphShape& shape) {
    std::vector<std::vector<std::uint32_t>> children(shape.size());
    std::vector<std::size_t> waiting_for(shape.size());
    std::vector<std::uint32_t> order;
    for (std::uint32_t index = 0; index < shape.size(); ++index) {
        waiting_for[index] = shape[index].parents.size();
        for (const std::uint32_t parent : shape[index].parents) {
            children[parent].push_back(index);
        }
        if (waiting_for[index] == 0) {
            order.push_back(index);
        }
    }
    for (std::size_t next = 0; next < order.size(); ++next) {
        for (const std::uint32_t child : children[order[next]]) {
            if (--waiting_for[child] == 0) {
                order.push_back(child);
            }
        }
    }
    return order;
}

template <typename Value>
Value most_of_parents(const GraphNode& node, const std::vector<Value>& values) {
    Value most{0};
    for (const std::uint32_t parent : node.parents) {
        most = std::max(most, values[parent]);
    }
    return most;
}

}  // namespace

std::vector<GraphGate> place_gates(const GraphShape& shape, const NodeTimes& durations, Spacing spacing) {
    constexpr unsigned overlap_worth = 4;  // In spacings.
    if (spacing.kernels == 0 && durations.empty()) {
        spacing = {.kernels = 4};
    } else if (spacing == Spacing{}) {
        spacing.time = default_spacing;
    }
    const Spacing wide{spacing.kernels * overlap_worth, spacing.time * overlap_worth};

    std::vector<GraphGate> gates;
    std::vector<std::int64_t> since_gate(shape.size());
    std::vector<nanoseconds> ends(shape.size());
    nanoseconds reported{0};
    for (const std::uint32_t index : running_order(shape)) {
        const GraphNode& node = shape[index];
        const auto duration = durations.empty() ? std::nullopt : durations[index];
        const std::int64_t so_far = most_of_parents(node, since_gate);
        const nanoseconds start = most_of_parents(node, ends);
        ends[index] = start + duration.value_or(0ns);
        since_gate[index] = so_far;
        if (node.role == Role::other) {
            continue;
        }
        const auto step = PointSpacer::step(so_far, node.inlet == Inlet::plain ? spacing : wide, duration,
                                            node.role == Role::child_graph);
        // Where no gate may go, one stays due.
        since_gate[index] =
            node.inlet == Inlet::fixed ? std::max(so_far, step.since_point) : step.since_point;
        if (step.point && so_far > 0 && node.inlet != Inlet::fixed) {
            gates.push_back({index, 0});
            if (!node.owner && start >= reported + report_every) {
                reported = start;
                gates.back().done_us = static_cast<std::uint32_t>(start / 1us);
            }
        }
    }
    return gates;
}

void learn_durations(const GraphShape& shape, const GraphTiming& timing, const std::vector<GraphGate>& gates,
                     NodeTimes& durations) {
    durations.resize(shape.size());
    std::vector<nanoseconds> gate_times(shape.size());
    for (const GraphGate& gate : gates) {
        gate_times[gate.node] = gate_node_time;
    }
    // A node ends when the first one after it could begin, or else with its graph.
    NodeTimes ends(shape.size());
    for (std::size_t index = 0; index < shape.size(); ++index) {
        if (const auto start = timing.starts[index]) {
            const nanoseconds ready = *start - gate_times[index];
            for (const std::uint32_t parent : shape[index].parents) {
                ends[parent] = std::min(ready, ends[parent].value_or(ready));
            }
        }
    }
    for (std::size_t index = 0; index < shape.size(); ++index) {
        auto& end = ends[index];
        if (const auto owner = shape[index].owner; !end) {
            end = owner ? ends[*owner] : timing.end;
        }
        if (const auto start = timing.starts[index]; start && end) {
            const nanoseconds time = std::max(*end - *start - event_node_time, shortest_node);
            durations[index] = std::min(time, durations[index].value_or(time));
        }
    }
}

std::vector<nanoseconds> as_sequence(const GraphShape& shape, const NodeTimes& durations) {
    std::vector<nanoseconds> sequence;
    if (durations.empty()) {
        return sequence;
    }
    std::vector<nanoseconds> ends(shape.size());
    nanoseconds sum{0};
    nanoseconds longest_path{0};
    for (const std::uint32_t index : running_order(shape)) {
        const nanoseconds duration = durations[index].value_or(shortest_node);
        ends[index] = most_of_parents(shape[index], ends) + duration;
        longest_path = std::max(longest_path, ends[index]);
        if (shape[index].role == Role::work) {
            sequence.push_back(duration);
            sum += duration;
        }
    }
    if (sum > longest_path) {
        const double scale = std::chrono::duration<double>(longest_path) / sum;
        for (nanoseconds& duration : sequence) {
            duration = std::chrono::duration_cast<nanoseconds>(duration * scale);
        }
    }
    return sequence;
}

}  // namespace deft::predictor
