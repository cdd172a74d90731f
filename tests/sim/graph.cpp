// Building, copying and reading graphs.
#include "tests/sim/graph.hpp"

#include <algorithm>

#include "tests/sim/capacity.hpp"
#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

using std::size_t;

struct Place {
    Graph* graph;
    size_t index;
};

std::map<CUgraphNode, Place>& places() {
    static auto* const all = new std::map<CUgraphNode, Place>;
    return *all;
}

CUgraphNode handle_of(Graph& graph, size_t index) {
    return reinterpret_cast<CUgraphNode>(&graph.nodes.at(index));
}

Place place_of(CUgraphNode handle) {
    const auto found = places().find(handle);
    require(found != places().end());
    graph_of(found->second.graph);
    return found->second;
}

size_t index_in(CUgraph graph, CUgraphNode handle) {
    require(place_of(handle).graph == &graph_of(graph));
    return place_of(handle).index;
}

void destroy(Graph& graph) {
    graph.destroyed = true;
    driver().live_objects.erase(&graph);
    for (Node& node : graph.nodes) {
        node.run = nullptr;
        if (node.child != nullptr) {
            destroy(*node.child);
        }
    }
}

void add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to, const CUgraphEdgeData& data) {
    const size_t parent = index_in(graph, from);
    Node& node = graph_of(graph).nodes[index_in(graph, to)];
    require(std::ranges::find(node.parents, parent, &Edge::from) == node.parents.end());
    require(data.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT ||
            (node.type == CU_GRAPH_NODE_TYPE_KERNEL && node_of(from).type == CU_GRAPH_NODE_TYPE_KERNEL));
    node.parents.push_back({parent, data});
}

void remove_edge(CUgraph graph, CUgraphNode from, CUgraphNode to, const CUgraphEdgeData& data) {
    const size_t parent = index_in(graph, from);
    require(std::erase_if(node_of(to).parents, [&](const Edge& edge) {
                return edge.from == parent && edge.data.type == data.type &&
                       edge.data.from_port == data.from_port;
            }) == 1);
}

void list_parents(CUgraphNode handle, CUgraphNode* parents, CUgraphEdgeData* data, size_t& count) {
    const std::vector<Edge>& edges = node_of(handle).parents;
    count = parents == nullptr ? edges.size() : std::min(count, edges.size());
    for (size_t index = 0; parents != nullptr && index < count; ++index) {
        require(data != nullptr || edges[index].data.from_port == 0, CUDA_ERROR_LOSSY_QUERY);
        parents[index] = handle_of(*place_of(handle).graph, edges[index].from);
        if (data != nullptr) {
            data[index] = edges[index].data;
        }
    }
}

void list_nodes(Graph& graph, CUgraphNode* nodes, size_t& count) {
    count = nodes == nullptr ? graph.nodes.size() : std::min(count, graph.nodes.size());
    for (size_t index = 0; nodes != nullptr && index < count; ++index) {
        nodes[index] = handle_of(graph, index);
    }
}

CUgraphNode find_in_clone(const Node& original, Graph& clone) {
    const auto found = std::ranges::find(clone.nodes, &original, &Node::origin);
    require(found != clone.nodes.end());
    return reinterpret_cast<CUgraphNode>(&*found);
}

Graph& clone_of(CUgraph graph) {
    require(!allocates(graph_of(graph)), CUDA_ERROR_NOT_SUPPORTED);
    return copy_of(graph_of(graph));
}

}  // namespace

Graph& graph_of(void* handle) {
    require(handle != nullptr);
    if (static_cast<Graph*>(handle)->destroyed) {
        die("use of a destroyed graph");
    }
    return *static_cast<Graph*>(handle);
}

Node& node_of(CUgraphNode handle) {
    const Place place = place_of(handle);
    return place.graph->nodes[place.index];
}

CUgraph publish(Graph& graph) {
    driver().live_objects.insert(&graph);
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
        places()[handle_of(graph, index)] = {&graph, index};
    }
    return reinterpret_cast<CUgraph>(&graph);
}

Graph& copy_of(const Graph& graph) {
    auto* const copy = new Graph;
    for (const Node& node : graph.nodes) {
        Node& twin = copy->nodes.emplace_back(node);
        twin.origin = &node;
        twin.child = node.child != nullptr ? &copy_of(*node.child) : nullptr;
    }
    publish(*copy);
    return *copy;
}

CUgraphNode add_node(CUgraph graph, std::span<const CUgraphNode> parents, Node node) {
    for (CUgraphNode parent : parents) {
        node.parents.push_back({index_in(graph, parent)});
    }
    Graph& owner = graph_of(graph);
    owner.nodes.push_back(std::move(node));
    CUgraphNode handle = handle_of(owner, owner.nodes.size() - 1);
    places()[handle] = {&owner, owner.nodes.size() - 1};
    return handle;
}

bool allocates(const Graph& graph) {
    return std::ranges::find(graph.nodes, CU_GRAPH_NODE_TYPE_MEM_ALLOC, &Node::type) != graph.nodes.end();
}

SIM_ENTRY(cuGraphCreate, 10000, cuGraphCreate, (CUgraph * graph, unsigned), { *graph = publish(*new Graph); })

SIM_ENTRY(cuGraphClone, 10000, cuGraphClone, (CUgraph * clone, CUgraph graph),
          { hand_out(clone, &clone_of(graph)); })

SIM_ENTRY(cuGraphDestroy, 10000, cuGraphDestroy, (CUgraph graph), { destroy(graph_of(graph)); })

SIM_ENTRY(cuGraphExecDestroy, 10000, cuGraphExecDestroy, (CUgraphExec executable),
          { destroy(graph_of(executable)); })

SIM_ENTRY(cuGraphAddChildGraphNode, 10000, cuGraphAddChildGraphNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode* parents, size_t count, CUgraph child), {
              *node = add_node(graph, {parents, count},
                               Node{.type = CU_GRAPH_NODE_TYPE_GRAPH, .child = &clone_of(child)});
          })

SIM_ENTRY(cuGraphAddMemAllocNode, 11040, cuGraphAddMemAllocNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode* parents, size_t count,
           CUDA_MEM_ALLOC_NODE_PARAMS* parameters),
          {
              *node = add_node(graph, {parents, count}, allocation_node(*parameters));
          })

SIM_ENTRY(cuGraphAddDependencies, 12030, cuGraphAddDependencies_v2,
          (CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const CUgraphEdgeData* data,
           size_t count),
          {
              for (size_t index = 0; index < count; ++index) {
                  add_edge(graph, from[index], to[index], data != nullptr ? data[index] : CUgraphEdgeData{});
              }
          })

SIM_ENTRY(cuGraphRemoveDependencies, 12030, cuGraphRemoveDependencies_v2,
          (CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const CUgraphEdgeData* data,
           size_t count),
          {
              for (size_t index = 0; index < count; ++index) {
                  remove_edge(graph, from[index], to[index],
                              data != nullptr ? data[index] : CUgraphEdgeData{});
              }
          })

SIM_ENTRY(cuGraphGetNodes, 10000, cuGraphGetNodes, (CUgraph graph, CUgraphNode* nodes, size_t* count),
          { list_nodes(graph_of(graph), nodes, *count); })

SIM_ENTRY(cuGraphNodeGetType, 10000, cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType* type),
          { *type = node_of(node).type; })

SIM_ENTRY(cuGraphNodeGetDependencies, 12030, cuGraphNodeGetDependencies_v2,
          (CUgraphNode node, CUgraphNode* parents, CUgraphEdgeData* data, size_t* count),
          { list_parents(node, parents, data, *count); })

SIM_ENTRY(cuGraphChildGraphNodeGetGraph, 10000, cuGraphChildGraphNodeGetGraph,
          (CUgraphNode node, CUgraph* child), {
              require(node_of(node).child != nullptr);
              hand_out(child, node_of(node).child);
          })

SIM_ENTRY(cuGraphNodeFindInClone, 10000, cuGraphNodeFindInClone,
          (CUgraphNode * twin, CUgraphNode original, CUgraph clone),
          { *twin = find_in_clone(node_of(original), graph_of(clone)); })

}  // namespace deft::sim
