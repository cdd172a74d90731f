#include "interpose/graphs/topology.hpp"

#include <unordered_map>

namespace deft::graphs {
namespace {

using predictor::GraphNode;

CUgraphNodeType type_of(CUgraphNode node) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    check(driver::node_type(node, &type));
    return type;
}

void append_nodes(CUgraph graph, std::optional<std::uint32_t> owner, std::vector<NodeHandle>& all) {
    std::size_t count = 0;
    check(driver::graph_nodes(graph, nullptr, &count));
    std::vector<CUgraphNode> nodes(count);
    if (count > 0) {
        check(driver::graph_nodes(graph, nodes.data(), &count));
    }
    for (CUgraphNode node : nodes) {
        all.push_back({graph, node, owner});
        if (type_of(node) == CU_GRAPH_NODE_TYPE_GRAPH) {
            CUgraph child = nullptr;
            check(driver::node_child_graph(node, &child));
            append_nodes(child, static_cast<std::uint32_t>(all.size() - 1), all);
        }
    }
}

GraphNode::Role role_of(CUgraphNode node) {
    switch (type_of(node)) {
        case CU_GRAPH_NODE_TYPE_KERNEL:
        case CU_GRAPH_NODE_TYPE_MEMCPY:
        case CU_GRAPH_NODE_TYPE_MEMSET:
            return GraphNode::Role::work;
        case CU_GRAPH_NODE_TYPE_GRAPH:
            return GraphNode::Role::child_graph;
        case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        case CU_GRAPH_NODE_TYPE_MEM_FREE:
            throw Unusable{Limit::allocates};
        case CU_GRAPH_NODE_TYPE_CONDITIONAL:
            throw Unusable{Limit::conditional};
        default:
            return GraphNode::Role::other;
    }
}

GraphNode::Inlet inlet_of(const CUgraphEdgeData& edge) {
    if (is_plain(edge)) {
        return GraphNode::Inlet::plain;
    }
    // CUDA never promises this overlap. A kernel that waits only for another's launch may need to run beside
    // it.
    const bool may_wait_longer = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC && edge.to_port == 0 &&
                                 edge.from_port <= CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    return may_wait_longer ? GraphNode::Inlet::overlapped : GraphNode::Inlet::fixed;
}

}  // namespace

std::vector<NodeHandle> list_nodes(CUgraph graph) {
    std::vector<NodeHandle> nodes;
    append_nodes(graph, std::nullopt, nodes);
    return nodes;
}

Edges edges_into(CUgraphNode node) {
    std::size_t count = 0;
    check(driver::node_parents(node, nullptr, nullptr, &count));
    Edges edges{std::vector<CUgraphNode>(count), std::vector<CUgraphEdgeData>(count)};
    if (count > 0) {
        check(driver::node_parents(node, edges.from.data(), edges.data.data(), &count));
    }
    return edges;
}

predictor::GraphShape read_shape(const std::vector<NodeHandle>& nodes) {
    std::unordered_map<CUgraphNode, std::uint32_t> index_of(nodes.size());
    for (const NodeHandle& handle : nodes) {
        index_of.emplace(handle.node, static_cast<std::uint32_t>(index_of.size()));
    }
    predictor::GraphShape shape;
    shape.reserve(nodes.size());
    for (const NodeHandle& handle : nodes) {
        GraphNode& node = shape.emplace_back();
        node.role = role_of(handle.node);
        node.owner = handle.owner;
        const Edges edges = edges_into(handle.node);
        for (std::size_t edge = 0; edge < edges.from.size(); ++edge) {
            node.parents.push_back(index_of.at(edges.from[edge]));
            node.inlet = std::max(node.inlet, inlet_of(edges.data[edge]));
        }
    }
    return shape;
}

Copy::Copy(CUgraph original, const std::vector<NodeHandle>& original_nodes) {
    CUgraph clone = nullptr;
    check(driver::graph_clone(&clone, original), Limit::not_copyable);
    graph.reset(clone);
    nodes = list_nodes(clone);
    if (nodes.size() != original_nodes.size()) {
        throw Unusable{Limit::not_copyable};
    }
    // A clone keeps the order, though CUDA does not promise it. Asking for every node could take long.
    const std::size_t stride = nodes.size() / 256 + 1;
    for (std::size_t index = 0; index < nodes.size(); index += stride) {
        CUgraphNode twin = nullptr;
        check(driver::node_in_clone(&twin, original_nodes[index].node, nodes[index].graph),
              Limit::not_copyable);
        if (twin != nodes[index].node) {
            throw Unusable{Limit::not_copyable};
        }
    }
}

}  // namespace deft::graphs
