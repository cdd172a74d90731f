#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "interpose/graphs/gated_graphs.hpp"
#include "interpose/graphs/launch_order.hpp"
#include "interpose/scheduling/submission.hpp"

namespace deft::graphs {

/// A change to one node, in both of the forms that the driver takes.
struct NodeUpdate {
    std::function<CUresult(CUgraphNode)> in_graph;
    std::function<CUresult(CUgraphExec, CUgraphNode)> in_executable;
};

/// What Deft keeps beside an application's executable graph, which it never changes: a private copy of the
/// graph that follows every update, and the gated graphs built from it once the process is outranked. On any
/// doubt it drops both, and the application's own executable runs.
class Executable {
public:
    Executable(CUgraphExec plain, CUgraph graph, unsigned long long flags);
    ~Executable();
    Executable(const Executable&) = delete;
    Executable& operator=(const Executable&) = delete;

    // Call each after the driver has accepted it.
    void graph_updated(CUgraph graph, bool outranked);
    void node_updated(CUgraphNode node, const NodeUpdate& update);
    void node_enabled(CUgraphNode node, bool enabled);

    /// Launches the application's executable, or a gated graph in its place.
    CUresult launch(scheduling::Submission& submission, scheduling::Work work,
                    const std::function<CUresult(CUgraphExec)>& real_launch);

private:
    /// Runs the action, and gives the gates up if it throws Unusable.
    template <typename Action>
    void attempt(const Action& action);
    [[nodiscard]] std::uint32_t index_of(CUgraphNode node) const;
    const GatedGraph* choose(scheduling::Context& context, bool found_gpu_drained);

    CUgraphExec plain_;
    contexts::Life life_;  ///< Of the context in which it was instantiated.
    std::mutex mutex_;
    Limit limit_ = Limit::none;  ///< Unless none, there is no copy and no gated.
    Source source_;
    std::optional<GatedGraphs> gated_;
    LaunchOrder order_;

    // Updates name a node by its handle in the graph that was instantiated, even after another replaced it.
    std::unordered_map<CUgraphNode, std::uint32_t> indices_;
    predictor::GraphShape first_shape_;
    bool indices_hold_ = true;
    bool any_disabled_ = false;
    std::chrono::nanoseconds updated_at_{0};
};

}  // namespace deft::graphs
