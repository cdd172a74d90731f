// Executable graphs. A launch runs one node at a time: always the earliest made of those that are ready.
#include <algorithm>

#include "tests/sim/capture.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/graph.hpp"
#include "tests/sim/stream.hpp"

/// An update that no header declares, as a driver newer than Deft may have.
extern "C" CUresult cuGraphNodeSwitch_v99(CUgraphExec executable, CUgraphNode node, unsigned enabled);

namespace deft::sim {
namespace {

void run_nodes(const Graph& graph, Stream& stream) {
    std::vector<std::size_t> waiting_for(graph.nodes.size());
    std::multimap<std::size_t, std::size_t> successors;
    std::set<std::size_t> ready;
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
        waiting_for[index] = graph.nodes[index].parents.size();
        for (const Edge& edge : graph.nodes[index].parents) {
            successors.emplace(edge.from, index);
        }
        if (waiting_for[index] == 0) {
            ready.insert(index);
        }
    }
    while (!ready.empty()) {
        const std::size_t index = ready.extract(ready.begin()).value();
        const Node& node = graph.nodes[index];
        if (node.child != nullptr) {
            run_nodes(*node.child, stream);
        } else if (node.enabled && node.run) {
            node.run(stream);
        }
        for (auto [next, end] = successors.equal_range(index); next != end; ++next) {
            if (--waiting_for[next->second] == 0) {
                ready.insert(next->second);
            }
        }
    }
}

void launch(Graph& graph, Stream& stream) {
    check_not_captured(stream);
    if (graph.last_launch) {
        submit(stream, {}, {graph.last_launch});
    }
    run_nodes(graph, stream);
    graph.last_launch = submit(stream, {});
}

bool same_topology(const Graph& first, const Graph& second) {
    return std::ranges::equal(first.nodes, second.nodes, [](const Node& a, const Node& b) {
        return a.type == b.type && std::ranges::equal(a.parents, b.parents, {}, &Edge::from, &Edge::from) &&
               (a.child == nullptr || same_topology(*a.child, *b.child));
    });
}

void update(Graph& executable, const Graph& source) {
    require(same_topology(executable, source), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    for (std::size_t index = 0; index < source.nodes.size(); ++index) {
        Node& node = executable.nodes[index];
        take_parameters(node, source.nodes[index]);
        if (node.child != nullptr) {
            update(*node.child, *source.nodes[index].child);
        }
    }
}

Node* find_by_origin(Graph& graph, const Node& original) {
    for (Node& node : graph.nodes) {
        if (node.origin == &original) {
            return &node;
        }
        if (Node* nested = node.child != nullptr ? find_by_origin(*node.child, original) : nullptr) {
            return nested;
        }
    }
    return nullptr;
}

}  // namespace

Node& node_in(CUgraphExec executable, CUgraphNode original) {
    Node* const node = find_by_origin(graph_of(executable), node_of(original));
    if (node == nullptr) {
        fail(CUDA_ERROR_INVALID_VALUE);
    }
    return *node;
}

SIM_ENTRY(cuGraphInstantiateWithFlags, 11040, cuGraphInstantiateWithFlags,
          (CUgraphExec * executable, CUgraph graph, unsigned long long),
          { hand_out(executable, &copy_of(graph_of(graph))); })

SIM_TWINS(cuGraphLaunch, 10000, cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream),
          { launch(graph_of(executable), stream_of(stream)); })

SIM_ENTRY(cuGraphExecUpdate, 12000, cuGraphExecUpdate_v2,
          (CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo*),
          { update(graph_of(executable), graph_of(graph)); })

SIM_ENTRY(cuGraphExecChildGraphNodeSetParams, 11010, cuGraphExecChildGraphNodeSetParams,
          (CUgraphExec executable, CUgraphNode node, CUgraph child),
          { update(graph_of(node_in(executable, node).child), graph_of(child)); })

SIM_ENTRY(cuGraphNodeSetEnabled, 11060, cuGraphNodeSetEnabled,
          (CUgraphExec executable, CUgraphNode node, unsigned enabled),
          { node_in(executable, node).enabled = enabled != 0; })

SIM_ENTRY(cuGraphNodeSwitch, 99000, cuGraphNodeSwitch_v99,
          (CUgraphExec executable, CUgraphNode node, unsigned enabled),
          { node_in(executable, node).enabled = enabled != 0; })

}  // namespace deft::sim
