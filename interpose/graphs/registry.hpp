// The application's executable graphs, by handle. None of these throws.
#pragma once

#include <memory>

#include "interpose/graphs/executable.hpp"

namespace deft::graphs {

// Call each after the driver has accepted the application's call.
void instantiated(CUgraphExec executable, CUgraph graph, unsigned long long flags);
void graph_updated(CUgraphExec executable, CUgraph graph);
void node_updated(CUgraphExec executable, CUgraphNode node, const NodeUpdate& update);
void node_enabled(CUgraphExec executable, CUgraphNode node, bool enabled);

/// Makes the application's call.
CUresult destroy(CUgraphExec executable, CUresult (*real_destroy)(CUgraphExec));

/// Null if the launch is none of Deft's concern, which takes no lock to tell in a process never outranked.
std::shared_ptr<Executable> find_for_launch(CUgraphExec executable, const scheduling::Submission& submission);

}  // namespace deft::graphs
