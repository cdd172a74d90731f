// Where the gates inside a graph go, and how long its nodes take.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "support/quantities.hpp"

namespace deft::predictor {

struct GraphNode {
    enum class Role : std::uint8_t { other, work, child_graph };
    /// What a node put before it would do to its incoming edges.
    enum class Inlet : std::uint8_t {
        plain,
        overlapped,  ///< It would lose the overlap of a programmatic dependent launch.
        fixed,       ///< It would change their meaning.
    };

    Role role = Role::other;
    Inlet inlet = Inlet::plain;
    std::optional<std::uint32_t> owner;  ///< The node whose child graph it is in, which comes earlier.
    std::vector<std::uint32_t> parents;  ///< In its own graph.

    bool operator==(const GraphNode&) const = default;
};

/// The nodes of a graph and of its child graphs. Parents need not come first.
using GraphShape = std::vector<GraphNode>;

/// A time for each node, where there is one.
using NodeTimes = std::vector<std::optional<std::chrono::nanoseconds>>;

struct GraphGate {
    std::uint32_t node = 0;     ///< It goes before this one.
    std::uint32_t done_us = 0;  ///< The progress that it reports, or 0.

    bool operator==(const GraphGate&) const = default;
};

/// Spaces gates along every path, as PointSpacer does in a stream. The roots get none, since a gate comes
/// before the launch. `durations` may be empty; then there is a gate at every fourth node.
std::vector<GraphGate> place_gates(const GraphShape& shape, const NodeTimes& durations, Spacing spacing);

/// One launch with an event before each node, after its gate, and one after the graph.
struct GraphTiming {
    NodeTimes starts;
    std::optional<std::chrono::nanoseconds> end;
};

/// The least of all launches counts, since holds and time-slicing only ever lengthen a node.
void learn_durations(const GraphShape& shape, const GraphTiming& timing, const std::vector<GraphGate>& gates,
                     NodeTimes& durations);

/// The graph as one queue of kernels, shortened where branches run side by side.
std::vector<std::chrono::nanoseconds> as_sequence(const GraphShape& shape, const NodeTimes& durations);

}  // namespace deft::predictor
