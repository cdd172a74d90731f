// Graphs and executables, for the files that define each kind of node.
#pragma once

#include <span>

#include "tests/sim/state.hpp"

namespace deft::sim {

/// For either kind of handle.
Graph& graph_of(void* handle);
Node& node_of(CUgraphNode handle);

/// Makes the handles of a graph's nodes valid, and gives its own.
CUgraph publish(Graph& graph);

/// With child graphs of its own. Each node has the one it came from as its origin.
Graph& copy_of(const Graph& graph);

CUgraphNode add_node(CUgraph graph, std::span<const CUgraphNode> parents, Node node);
bool allocates(const Graph& graph);

/// The executable's node that came from this one, which must still exist.
Node& node_in(CUgraphExec executable, CUgraphNode original);

inline void take_parameters(Node& node, const Node& source) {
    require(node.type == source.type);
    node.run = source.run;
}

}  // namespace deft::sim
