#include "predictor/graph_plan.hpp"

#include "predictor/delay_model.hpp"
#include "tests/unit/catch.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using Indices = std::vector<std::uint32_t>;

GraphNode after(Indices parents) {
    return {GraphNode::Role::work, GraphNode::Inlet::plain, std::nullopt, std::move(parents)};
}

GraphShape chain(std::uint32_t length) {
    GraphShape shape{after({})};
    for (std::uint32_t index = 1; index < length; ++index) {
        shape.push_back(after({index - 1}));
    }
    return shape;
}

Indices nodes_of(const std::vector<GraphGate>& gates) {
    Indices nodes;
    for (const GraphGate& gate : gates) {
        nodes.push_back(gate.node);
    }
    return nodes;
}

TEST_CASE("A graph's gates are spaced by time, with one on each side of a long kernel") {
    NodeTimes durations(14, 20us);
    durations[7] = 2ms;
    const auto gates = place_gates(chain(14), durations, {0, 100us});
    CHECK(gates == std::vector<GraphGate>{{5, 0}, {7, 0}, {8, 2140}, {13, 0}});
}

TEST_CASE("Untimed nodes get a gate at every fourth, unless the spacing is a count") {
    CHECK(nodes_of(place_gates(chain(10), {}, {})) == Indices{4, 8});
    CHECK(nodes_of(place_gates(chain(10), {}, {.kernels = 3})) == Indices{3, 6, 9});
}

TEST_CASE("Each branch has its own gates, and a join counts from the longer one") {
    const GraphShape shape{after({}), after({0}), after({1}), after({0}), after({2, 3}), after({4})};
    CHECK(nodes_of(place_gates(shape, {}, {.kernels = 3})) == Indices{4});
    CHECK(nodes_of(place_gates(shape, {}, {.kernels = 1})) == Indices{1, 3, 2, 4, 5});
}

TEST_CASE("A node's duration is its least, without the events and gates around it") {
    GraphShape shape = chain(3);
    shape[1].role = GraphNode::Role::child_graph;
    shape.push_back(after({}));
    shape[3].owner = 1;
    NodeTimes durations;
    learn_durations(shape, {{0us, 900us, 1000us, 910us}, 1500us}, {{2, 0}}, durations);
    learn_durations(shape, {{0us, 50us, 5000us, 60us}, 9000us}, {{2, 0}}, durations);
    CHECK(durations == NodeTimes{47'800ns, 95'800ns, 497'800ns, 85'800ns});
}

TEST_CASE("Branches that run side by side count for their longest path") {
    const GraphShape shape{after({}), after({}), after({0, 1})};
    CHECK(as_sequence(shape, {200us, 200us, 0us}) == std::vector<nanoseconds>{100us, 100us, 0us});
}

TEST_CASE("Only gates go between a graph's nodes, and they take the host no time") {
    Workload workload{std::vector<Launch>(100, {.gpu_time = 1us, .graph_node = true}), 1, {"graph"}};
    workload.launches.front().graph_node = false;
    PointPolicy policy{PointKind::gate, {.kernels = 1}, {.gate_gpu = 3us, .gate_host = 50us}};
    CHECK(Timeline(workload, &policy).latency() == 50us + 100us + 99 * 3us);
    policy.kind = PointKind::sync;
    CHECK(Timeline(workload, &policy).points_per_request() == 1);
}

}  // namespace
}  // namespace deft::predictor
