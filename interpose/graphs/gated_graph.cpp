#include "interpose/graphs/gated_graph.hpp"

#include <utility>

#include "interpose/scheduling/gate_steps.hpp"

namespace deft::graphs {
namespace {

/// `add(node, graph, parents, count)` makes a node. Nothing ever goes after a graph's last nodes, so no
/// kernel gains a successor that could hold up another branch.
template <typename Add>
void insert_before(const NodeHandle& target, Add add) {
    const Edges edges = edges_into(target.node);
    CUgraphNode added = nullptr;
    check(add(&added, target.graph, edges.from.empty() ? nullptr : edges.from.data(), edges.from.size()));
    check(driver::graph_add_edges(target.graph, &added, &target.node, nullptr, 1));
    // The driver runs a plain chain faster. Other edges stay, since they carry more than an order.
    for (std::size_t edge = 0; edge < edges.from.size(); ++edge) {
        if (is_plain(edges.data[edge])) {
            check(driver::graph_remove_edges(target.graph, &edges.from[edge], &target.node, nullptr, 1));
        }
    }
}

}  // namespace

GatedGraph::GatedGraph(const Source& source, CUcontext context, scheduling::GateAddresses addresses,
                       std::vector<predictor::GraphGate> gates, bool timed)
    : context_(context), addresses_(addresses), gates_(std::move(gates)) {
    for (std::size_t index = 0; timed && index < source.shape.size(); ++index) {
        const bool fixed = source.shape[index].inlet == predictor::GraphNode::Inlet::fixed;
        events_.push_back(fixed ? nullptr : create_event(CU_EVENT_DEFAULT));
    }
    copy_ = instrument(source);
    CUgraphExec executable = nullptr;
    check(driver::graph_instantiate(&executable, copy_.graph.get(), source.flags));
    executable_.reset(executable);
    for (const std::uint32_t index : source.disabled) {
        check(driver::node_enable(executable, node(index), 0));
    }
}

Copy GatedGraph::instrument(const Source& source) const {
    Copy copy(source.copy.graph.get(), source.copy.nodes);
    for (const predictor::GraphGate& gate : gates_) {
        scheduling::GateSteps steps(addresses_);
        if (gate.done_us != 0) {
            steps.report(scheduler::Meter::graph_report(std::chrono::microseconds(gate.done_us)));
        }
        steps.wait();
        CUDA_BATCH_MEM_OP_NODE_PARAMS batch{};
        batch.ctx = context_;
        batch.count = steps.count();
        batch.paramArray = steps.data();
        insert_before(copy.nodes[gate.node],
                      [&](auto... place) { return driver::graph_add_gate(place..., &batch); });
    }
    for (std::size_t index = 0; index < events_.size(); ++index) {
        if (CUevent event = events_[index].get()) {
            insert_before(copy.nodes[index],
                          [event](auto... place) { return driver::graph_add_event(place..., event); });
        }
    }
    return copy;
}

bool GatedGraph::update(const Source& source) {
    // It would keep the old graph's user objects alive, and NCCL waits for the end of those.
    copy_ = {};
    CUgraphExecUpdateResultInfo details{};
    return driver::executable_update(executable(), instrument(source).graph.get(), &details) == CUDA_SUCCESS;
}

predictor::GraphTiming GatedGraph::timing(CUevent end) const {
    CUevent previous = nullptr;
    std::chrono::nanoseconds time{0};
    // From each event to the next, since a float would round a long graph's times too coarsely.
    const auto time_of = [&](CUevent event) -> std::optional<std::chrono::nanoseconds> {
        if (event == nullptr) {
            return std::nullopt;
        }
        const auto step =
            previous != nullptr ? driver::time_between(previous, event) : std::chrono::nanoseconds(0);
        if (!step) {
            return std::nullopt;
        }
        previous = event;
        return time += *step;
    };
    predictor::GraphTiming timing;
    for (const Owned<CUevent>& event : events_) {
        timing.starts.push_back(time_of(event.get()));
    }
    timing.end = time_of(end);
    return timing;
}

void GatedGraph::abandon() {
    graphs::abandon(executable_);
    graphs::abandon(copy_.graph);
    for (Owned<CUevent>& event : events_) {
        graphs::abandon(event);
    }
}

}  // namespace deft::graphs
