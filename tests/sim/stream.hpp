// Stream handles, and the order that the legacy stream imposes.
#pragma once

#include "tests/sim/state.hpp"

namespace deft::sim {

/// Resolves the three default-stream handles for the current call and thread.
Stream& stream_of(CUstream handle);

Node node_for(const Work& work);

/// Queues the work or, on a capturing stream, adds it to the graph and returns null.
OperationPtr submit(Stream& stream, Work work, std::vector<OperationPtr> after = {});

}  // namespace deft::sim
