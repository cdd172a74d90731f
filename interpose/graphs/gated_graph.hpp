#pragma once

#include <set>
#include <vector>

#include "interpose/graphs/topology.hpp"
#include "interpose/scheduling/context.hpp"

namespace deft::graphs {

/// What an application's executable would do if launched now.
struct Source {
    Copy copy;
    predictor::GraphShape shape;
    unsigned long long flags = 0;
    std::set<std::uint32_t> disabled;
};

/// An executable that does the same work with gates inside. Use it within a driver::Scope of its context.
class GatedGraph {
public:
    /// With `timed`, each node also gets an event before it. Throws Unusable.
    GatedGraph(const Source& source, CUcontext context, scheduling::GateAddresses addresses,
               std::vector<predictor::GraphGate> gates, bool timed);

    /// Takes over the parameters of a source of the same shape. False if the driver cannot do that in place.
    bool update(const Source& source);

    [[nodiscard]] CUgraphExec executable() const { return executable_.get(); }
    [[nodiscard]] const std::vector<predictor::GraphGate>& gates() const { return gates_; }
    /// As updates of the executable must name it; null after update().
    [[nodiscard]] CUgraphNode node(std::uint32_t index) const {
        return copy_.nodes.empty() ? nullptr : copy_.nodes[index].node;
    }

    /// Of the last launch, which `end` came after and must have finished.
    [[nodiscard]] predictor::GraphTiming timing(CUevent end) const;

    /// Call when the context has ended.
    void abandon();

private:
    [[nodiscard]] Copy instrument(const Source& source) const;

    CUcontext context_;
    scheduling::GateAddresses addresses_;
    std::vector<predictor::GraphGate> gates_;
    std::vector<Owned<CUevent>> events_;  ///< By node; empty unless timed.
    Copy copy_;
    Owned<CUgraphExec> executable_;
};

}  // namespace deft::graphs
