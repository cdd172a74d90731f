// Captured graphs. A launch runs the nodes one after another, in the order of their capture.
#include "tests/sim/capture.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/stream.hpp"

namespace deft::sim {
namespace {

Graph& graph_of(void* handle) {
    require(handle != nullptr);
    return *static_cast<Graph*>(handle);
}

void launch(Graph& graph, Stream& stream) {
    check_not_captured(stream);
    if (graph.last_launch) {
        submit(stream, {}, {graph.last_launch});
    }
    for (const Node& node : graph.nodes) {
        graph.last_launch = submit(stream, node.work);
    }
}

void list_nodes(Graph& graph, CUgraphNode* nodes, std::size_t& count) {
    count = nodes == nullptr ? graph.nodes.size() : std::min(count, graph.nodes.size());
    for (std::size_t index = 0; nodes != nullptr && index < count; ++index) {
        hand_out(&nodes[index], &graph.nodes[index]);
    }
}

}  // namespace

SIM_ENTRY(cuGraphInstantiateWithFlags, 11040, cuGraphInstantiateWithFlags,
          (CUgraphExec * executable, CUgraph graph, unsigned long long),
          { hand_out(executable, new Graph(graph_of(graph))); })

SIM_TWINS(cuGraphLaunch, 10000, cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream),
          { launch(graph_of(executable), stream_of(stream)); })

SIM_ENTRY(cuGraphGetNodes, 10000, cuGraphGetNodes, (CUgraph graph, CUgraphNode* nodes, std::size_t* count),
          { list_nodes(graph_of(graph), nodes, *count); })

SIM_ENTRY(cuGraphNodeGetType, 10000, cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType* type),
          { *type = reinterpret_cast<Node*>(node)->work.type; })

SIM_ENTRY(cuGraphDestroy, 10000, cuGraphDestroy, (CUgraph graph), { graph_of(graph) = {}; })

SIM_ENTRY(cuGraphExecDestroy, 10000, cuGraphExecDestroy, (CUgraphExec executable),
          { graph_of(executable) = {}; })

}  // namespace deft::sim
