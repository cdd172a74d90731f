#include "interpose/graphs/executable.hpp"

#include <algorithm>
#include <utility>

#include "interpose/graphs/unseen_updates.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "support/relaxed.hpp"

namespace deft::graphs {
namespace {

using namespace std::chrono_literals;

/// The driver pairs two graphs' nodes from their last ones backwards. With one last node in each graph, there
/// is only one way to do that.
bool has_one_pairing(const predictor::GraphShape& shape) {
    std::vector<bool> is_last(shape.size(), true);
    std::ptrdiff_t graphs = 1;
    for (const predictor::GraphNode& node : shape) {
        graphs += node.role == predictor::GraphNode::Role::child_graph ? 1 : 0;
        for (const std::uint32_t parent : node.parents) {
            is_last[parent] = false;
        }
    }
    return std::count(is_last.begin(), is_last.end(), true) == graphs;
}

/// An executable may be launched on any GPU.
bool other_gpus_drained(const scheduling::Gpu& own) {
    return std::ranges::none_of(scheduling::gpus(), [&own](scheduling::Gpu* gpu) {
        return gpu != &own && gpu->member().has_unfinished_work();
    });
}

}  // namespace

template <typename Action>
void Executable::attempt(const Action& action) {
    guarded([&] {
        if (gated_ && gated_->context_ended()) {
            gated_.reset();
        }
        try {
            action();
        } catch (const Unusable& unusable) {
            limit_ = unusable.limit;
            gated_.reset();
            source_.copy = {};
        }
    });
}

Executable::Executable(CUgraphExec plain, CUgraph graph, unsigned long long flags) : plain_(plain) {
    CUcontext current = driver::current_context();
    if (const auto* context = current != nullptr ? scheduling::adopt(current) : nullptr) {
        life_ = context->life;
    }
    attempt([&] {
        constexpr unsigned long long kept =
            CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
        if ((flags & ~(kept | CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD)) != 0) {
            throw Unusable{(flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0 ? Limit::device_launch
                                                                                    : Limit::not_copyable};
        }
        source_.flags = flags & kept;
        const std::vector<NodeHandle> nodes = list_nodes(graph);
        first_shape_ = source_.shape = read_shape(nodes);
        source_.copy = Copy(graph, nodes);
        for (const NodeHandle& handle : nodes) {
            indices_.emplace(handle.node, static_cast<std::uint32_t>(indices_.size()));
        }
    });
}

Executable::~Executable() {
    if (life_.ended()) {
        abandon(source_.copy.graph);  // The driver may have freed it with the context.
    }
}

std::uint32_t Executable::index_of(CUgraphNode node) const {
    const auto found = indices_.find(node);
    if (found == indices_.end() || !indices_hold_) {
        throw Unusable{Limit::update_not_followed};
    }
    return found->second;
}

void Executable::graph_updated(CUgraph graph, bool outranked) {
    const std::lock_guard lock(mutex_);
    if (limit_ != Limit::none && limit_ != Limit::update_not_followed) {
        return;
    }
    attempt([&] {
        // Copying doubles the cost of an update, which an urgent process may make for every token.
        const std::chrono::nanoseconds now = shm::now();
        if (now - std::exchange(updated_at_, now) < 100ms && !outranked) {
            throw Unusable{Limit::update_not_followed};
        }
        const std::vector<NodeHandle> nodes = list_nodes(graph);
        predictor::GraphShape shape = read_shape(nodes);
        // Which nodes are disabled outlasts an update, and the indices must still name the same ones.
        const bool indices_held =
            std::exchange(indices_hold_, shape == first_shape_ && has_one_pairing(shape));
        if (any_disabled_ && (!indices_hold_ || !indices_held || limit_ != Limit::none)) {
            throw Unusable{Limit::update_not_followed};
        }
        source_.copy = Copy(graph, nodes);
        const bool same_shape = std::exchange(source_.shape, std::move(shape)) == source_.shape;
        limit_ = Limit::none;
        if (gated_) {
            const driver::Scope scope(gated_->context().handle);
            gated_->source_replaced(source_, same_shape);
        }
    });
}

void Executable::node_updated(CUgraphNode node, const NodeUpdate& update) {
    const std::lock_guard lock(mutex_);
    if (limit_ != Limit::none) {
        return;
    }
    attempt([&] {
        const std::uint32_t index = index_of(node);
        if (source_.shape[index].role == predictor::GraphNode::Role::child_graph) {
            throw Unusable{Limit::update_not_followed};  // CUDA cannot replace a child within a graph.
        }
        check(update.in_graph(source_.copy.nodes[index].node), Limit::update_not_followed);
        if (gated_) {
            gated_->update_node(index, update.in_executable);
        }
    });
}

void Executable::node_enabled(CUgraphNode node, bool enabled) {
    const std::lock_guard lock(mutex_);
    any_disabled_ = any_disabled_ || !enabled;
    if (limit_ != Limit::none) {
        return;
    }
    attempt([&] {
        const std::uint32_t index = index_of(node);
        if (enabled) {
            source_.disabled.erase(index);
        } else {
            source_.disabled.insert(index);
        }
        if (gated_) {
            gated_->update_node(index, [enabled](CUgraphExec executable, CUgraphNode twin) {
                return driver::node_enable(executable, twin, enabled ? 1 : 0);
            });
        }
    });
}

const GatedGraph* Executable::choose(scheduling::Context& context, bool found_gpu_drained) {
    if (limit_ == Limit::none && may_miss_updates()) {
        throw Unusable{Limit::update_not_followed};
    }
    const bool uses_gates = context.gpu.points().uses_gates_in(context);
    if (!uses_gates && context.lacks_gate()) {
        gated_.reset();
        return nullptr;  // Only until its next sync point.
    }
    if (!uses_gates || limit_ != Limit::none) {
        const Limit limit = uses_gates ? limit_ : Limit::sync_mode;
        context.gpu.member().membership().statistics().graph_limit.store(static_cast<std::uint32_t>(limit),
                                                                         relaxed);
        gated_.reset();
        return nullptr;
    }
    if (!gated_ || gated_->gate_has_moved()) {
        const scheduling::GateAddresses addresses = context.addresses();
        if (addresses.gate == 0) {
            return nullptr;
        }
        gated_.emplace(plain_, context, addresses);
    }
    const bool can_keep_order =
        order_.knows_last_launch() || (found_gpu_drained && other_gpus_drained(context.gpu));
    return can_keep_order && &gated_->context() == &context ? gated_->choose(source_) : nullptr;
}

CUresult Executable::launch(scheduling::Submission& submission, scheduling::Work work,
                            const std::function<CUresult(CUgraphExec)>& real_launch) {
    const std::lock_guard lock(mutex_);
    const scheduling::Stream* const scheduled = submission.stream();
    // The process has just begun to exit, or this is a capture that Deft missed.
    if (scheduled == nullptr || !driver::runs_work(scheduled->handle)) {
        return submission.conclude(real_launch(plain_));
    }
    const scheduling::Stream& stream = *scheduled;
    const GatedGraph* gated = nullptr;
    {
        const driver::Scope scope(stream.context.handle);
        if (submission.outranked()) {
            attempt([&] { gated = choose(stream.context, submission.found_gpu_drained()); });
        }
        attempt([&] { order_.before(stream.handle, gated != nullptr); });
        gated = gated_ ? gated : nullptr;
    }
    if (gated_ && submission.outranked()) {
        work.duration = gated_->duration();
    }
    submission.prepare(work);
    const bool diverted = gated != nullptr && real_launch(gated->executable()) == CUDA_SUCCESS;
    const CUresult result = submission.conclude(diverted ? CUDA_SUCCESS : real_launch(plain_));
    if (result != CUDA_SUCCESS || submission.stream() == nullptr) {
        return result;
    }
    const driver::Scope scope(stream.context.handle);
    attempt([&] {
        const bool may_divert = submission.outranked() && gated_.has_value();
        order_.after(stream.handle, stream.context, diverted, may_divert);
        if (gated != nullptr && !diverted) {
            throw Unusable{Limit::refused};
        }
        if (diverted) {
            stream.context.gpu.member().membership().statistics().gated_graph_launches.fetch_add(1, relaxed);
        }
        if (may_divert && &gated_->context() == &stream.context) {
            gated_->launched(source_, gated, stream.handle);
        }
    });
    return result;
}

}  // namespace deft::graphs
