// The hooks on executable graphs. Each makes the application's own call first, and keeps its result.
#pragma once

#include "interpose/graphs/registry.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/routing/handlers.hpp"

namespace deft::routing::handlers {

struct Instantiate {
    template <typename... Rest>
    static CUresult call(Real<CUgraphExec*, CUgraph, Rest...> real, CUgraphExec* executable, CUgraph graph,
                         Rest... rest) {
        const auto instantiate = [&] { return real.function(executable, graph, rest...); };
        const CUresult result = memory::through_cap(memory::Counting::ignored, memory::instantiate,
                                                    instantiate, executable, graph, parameters_in(rest...));
        if (result == CUDA_SUCCESS) {
            graphs::instantiated(*executable, graph, flags_in(rest...));
        }
        return result;
    }

    static CUDA_GRAPH_INSTANTIATE_PARAMS* parameters_in(CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
        return parameters;
    }
    template <typename... Other>
    static CUDA_GRAPH_INSTANTIATE_PARAMS* parameters_in(Other... /*other*/) {
        return nullptr;
    }

    static unsigned long long flags_in(unsigned long long flags) { return flags; }
    static unsigned long long flags_in(const CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
        return parameters->flags;
    }
    static unsigned long long flags_in(CUgraphNode* /*error*/, char* /*log*/, std::size_t /*size*/) {
        return 0;
    }
};

struct LaunchGraph {
    static CUresult call(Real<CUgraphExec, CUstream> real, CUgraphExec executable, CUstream stream) {
        Submission submission(stream_of(real, executable, stream), WorkKind::graph, executable);
        if (const auto known = graphs::find_for_launch(executable, submission)) {
            return known->launch(
                submission, describe(real.name, executable),
                [&real, stream](CUgraphExec chosen) { return real.function(chosen, stream); });
        }
        submission.prepare(describe(real.name, executable));
        return submission.conclude(real.function(executable, stream));
    }
};

struct UpdateGraph {
    template <typename... Rest>
    static CUresult call(Real<CUgraphExec, CUgraph, Rest...> real, CUgraphExec executable, CUgraph graph,
                         Rest... rest) {
        bool reached_driver = false;
        const auto update = [&] {
            reached_driver = true;
            return real.function(executable, graph, rest...);
        };
        const CUresult result = memory::through_cap(memory::Counting::ignored, memory::update_executable,
                                                    update, executable, CUgraphNode{}, graph);
        if (result == CUDA_SUCCESS) {
            graphs::graph_updated(executable, graph);
        } else if (!reached_driver) {
            (report_refusal(rest), ...);
        }
        return result;
    }

    template <typename Detail>
    static void report_refusal(Detail* detail) {
        if (detail == nullptr) {
            return;
        }
        *detail = {};
        if constexpr (std::is_same_v<Detail, CUgraphExecUpdateResultInfo>) {
            detail->result = CU_GRAPH_EXEC_UPDATE_ERROR;
        } else if constexpr (std::is_same_v<Detail, CUgraphExecUpdateResult>) {
            *detail = CU_GRAPH_EXEC_UPDATE_ERROR;
        }
    }
};

/// `SetInGraph` is the driver's function that makes the same change in a graph.
template <auto& SetInGraph>
struct UpdateNode {
    /// A copy or a fill also names its context, which an update cannot change.
    template <typename Parameters, typename... Context>
    static CUresult call(Real<CUgraphExec, CUgraphNode, Parameters, Context...> real, CUgraphExec executable,
                         CUgraphNode node, Parameters parameters, Context... context) {
        const auto set = [&](CUgraphExec target, CUgraphNode in_target) {
            return real.function(target, in_target, parameters, context...);
        };
        const auto update = [&] { return set(executable, node); };
        CUgraph child = child_in(parameters);
        const CUresult result =
            child == nullptr ? update()
                             : memory::through_cap(memory::Counting::ignored, memory::update_executable,
                                                   update, executable, node, child);
        if (result == CUDA_SUCCESS) {
            graphs::node_updated(
                executable, node,
                {[parameters](CUgraphNode copy) { return SetInGraph(copy, parameters); }, std::cref(set)});
        }
        return result;
    }

    /// A child graph may allocate memory.
    template <typename Parameters>
    static CUgraph child_in([[maybe_unused]] Parameters parameters) {
        if constexpr (std::is_same_v<Parameters, CUgraph>) {
            return parameters;
        } else if constexpr (std::is_same_v<Parameters, CUgraphNodeParams*>) {
            return parameters != nullptr && parameters->type == CU_GRAPH_NODE_TYPE_GRAPH
                       ? parameters->graph.graph
                       : nullptr;
        } else {
            return nullptr;
        }
    }
};

/// CUDA has no such function.
inline CUresult set_child_graph(CUgraphNode /*node*/, CUgraph /*child*/) {
    return CUDA_ERROR_NOT_SUPPORTED;
}

struct EnableNode {
    static CUresult call(Real<CUgraphExec, CUgraphNode, unsigned> real, CUgraphExec executable,
                         CUgraphNode node, unsigned enabled) {
        const CUresult result = real.function(executable, node, enabled);
        if (result == CUDA_SUCCESS) {
            graphs::node_enabled(executable, node, enabled != 0);
        }
        return result;
    }
};

struct DestroyExecutable {
    static CUresult call(Real<CUgraphExec> real, CUgraphExec executable) {
        const auto destroy = [&] { return graphs::destroy(executable, real.function); };
        return memory::through_cap(memory::Counting::counted, memory::destroy_executable, destroy,
                                   executable);
    }
};

}  // namespace deft::routing::handlers
