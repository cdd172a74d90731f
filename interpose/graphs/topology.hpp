#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpose/graphs/handles.hpp"
#include "predictor/graph_plan.hpp"

namespace deft::graphs {

struct NodeHandle {
    CUgraph graph = nullptr;  ///< The graph itself, or a child graph.
    CUgraphNode node = nullptr;
    std::optional<std::uint32_t> owner;  ///< The index of the child graph's node.
};

/// A graph's nodes, each followed by those of its child graph. A node has the same index in every clone.
std::vector<NodeHandle> list_nodes(CUgraph graph);

/// Throws Unusable for a graph with a node that rules gates out.
predictor::GraphShape read_shape(const std::vector<NodeHandle>& nodes);

struct Edges {
    std::vector<CUgraphNode> from;
    std::vector<CUgraphEdgeData> data;
};
Edges edges_into(CUgraphNode node);

inline bool is_plain(const CUgraphEdgeData& edge) {
    return edge.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT && edge.from_port == 0 && edge.to_port == 0;
}

/// A private copy of a graph.
struct Copy {
    Copy() = default;
    Copy(CUgraph original, const std::vector<NodeHandle>& original_nodes);

    Owned<CUgraph> graph;
    std::vector<NodeHandle> nodes;
};

}  // namespace deft::graphs
