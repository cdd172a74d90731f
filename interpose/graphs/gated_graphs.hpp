#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "interpose/graphs/gated_graph.hpp"
#include "interpose/scheduling/gpu.hpp"

namespace deft::graphs {

/// The gated graphs of one executable in one context: a timed one for its first launches, then one whose
/// gates follow the process's spacing. Every method may throw Unusable, and needs a driver::Scope of the
/// context.
class GatedGraphs {
public:
    GatedGraphs(CUgraphExec plain, scheduling::Context& context, scheduling::GateAddresses addresses)
        : key_(reinterpret_cast<std::uintptr_t>(plain)),
          context_(context),
          life_(context.life),
          addresses_(addresses) {}
    ~GatedGraphs();
    GatedGraphs(const GatedGraphs&) = delete;
    GatedGraphs& operator=(const GatedGraphs&) = delete;

    [[nodiscard]] scheduling::Context& context() const { return context_; }
    [[nodiscard]] bool context_ended() const { return life_.ended(); }
    [[nodiscard]] bool gate_has_moved() const { return context_.addresses() != addresses_; }

    /// What to launch; null if the graph needs no gate inside.
    const GatedGraph* choose(const Source& source);

    /// Call after a launch of what choose() gave. It does the slow work, while the GPU is busy.
    void launched(const Source& source, const GatedGraph* gated, CUstream stream);

    /// The whole graph's; empty until it has been timed.
    [[nodiscard]] std::optional<std::chrono::nanoseconds> duration() const { return duration_; }

    void source_replaced(const Source& source, bool same_shape);

    /// Calls `action(executable, node)` for each gated graph, or drops one that can no longer name its nodes.
    template <typename Action>
    void update_node(std::uint32_t index, const Action& action) {
        drop_unless([&](const GatedGraph& gated) {
            CUgraphNode node = gated.node(index);
            return node != nullptr && action(gated.executable(), node) == CUDA_SUCCESS;
        });
    }

private:
    /// What is dropped is built again from the source at the next launch.
    template <typename Keep>
    void drop_unless(const Keep& keep) {
        if (timed_ != nullptr && !keep(*timed_)) {
            timed_.reset();
            timing_ = false;
        }
        if (spaced_ != nullptr && !keep(*spaced_)) {
            spaced_.reset();
            has_plan_ = false;
        }
    }
    void collect_times(const Source& source);
    void respace(const Source& source);

    std::uint64_t key_;
    scheduling::Context& context_;
    contexts::Life life_;
    scheduling::GateAddresses addresses_;

    std::unique_ptr<GatedGraph> timed_;
    Owned<CUevent> timed_done_;
    bool timing_ = false;  ///< A timed launch has not been read yet.
    unsigned timings_ = 0;
    std::chrono::nanoseconds timed_at_{0};
    predictor::NodeTimes durations_;
    std::optional<std::chrono::nanoseconds> duration_;

    std::unique_ptr<GatedGraph> spaced_;
    std::unique_ptr<GatedGraph> retired_;  ///< Kept for one more launch, since it is probably still running.
    std::optional<Spacing> spaced_for_;    ///< Empty if there is no plan, or it rests on other durations.
    bool has_plan_ = false;
    std::chrono::nanoseconds respace_after_{0};
};

}  // namespace deft::graphs
