// Allocation nodes under a cap. They get their memory at a launch, but are charged at instantiation or at an
// update, which leaves launches alone and fails where a program is ready for it.
#include <vector>

#include "interpose/memory/admission.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/memory/sizes.hpp"

namespace deft::memory {
namespace {

using RangesByDevice = std::map<Device*, Ranges>;

void find_allocations(Cap& cap, CUgraph graph, RangesByDevice& found) {
    std::size_t count = 0;
    if (driver::graph_nodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) {
        return;
    }
    std::vector<CUgraphNode> nodes(count);
    driver::graph_nodes(graph, nodes.data(), &count);
    for (CUgraphNode node : nodes) {
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
        CUgraph child = nullptr;
        CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
        driver::node_type(node, &type);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && driver::node_child_graph(node, &child) == CUDA_SUCCESS) {
            find_allocations(cap, child, found);
        } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
                   driver::node_allocation(node, &allocation) == CUDA_SUCCESS) {
            if (Device* device = cap.device_at(allocation.poolProps.location)) {
                found[device].emplace_back(allocation.dptr, allocation.bytesize);
            }
        }
    }
}

/// What an executable graph, or one child in it, needs for the allocations of `graph`.
class GraphCharges {
public:
    /// It keeps the `earlier` charges, so that it counts at the largest size that it has had.
    GraphCharges(Cap& cap, CUgraph graph, CUgraphNode child, const std::vector<SharedCharge>& earlier)
        : cap_(cap) {
        RangesByDevice found;
        if (graph != nullptr) {
            const driver::Scope scope(driver::current_context());
            find_allocations(cap, graph, found);
        }
        const auto context = found.empty() ? std::nullopt : contexts::find(driver::current_context());
        for (auto& [device, ranges] : found) {
            // Nodes that reuse each other's memory have the same addresses.
            std::uint64_t bytes = footprint(covered_bytes(std::move(ranges)));
            for (const SharedCharge& charge : earlier) {
                bytes -= charge->is_against(device->budget) ? std::min(bytes, charge->bytes()) : 0;
            }
            Grant grant = ask_for(*device, bytes, device->graph_memory);
            fit_ = fit_ && grant.charge != nullptr;
            if (fit_ && bytes != 0) {
                records_.push_back(Holdings::prepare(std::move(grant.charge),
                                                     context ? context->owner : no_owner, id_of(child)));
            }
        }
    }

    [[nodiscard]] bool fit() const { return fit_; }

    void file_under(CUgraphExec executable) {
        for (Holdings::Record& record : records_) {
            cap_.holdings.add(Kind::executable, id_of(executable), std::move(record));
        }
    }

private:
    Cap& cap_;
    std::vector<Holdings::Record> records_;
    bool fit_ = true;
};

}  // namespace

CUresult instantiate(Cap& cap, const DriverCall& call, CUgraphExec* executable, CUgraph graph,
                     CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
    if (executable == nullptr) {
        return call();
    }
    GraphCharges charges(cap, graph, nullptr, {});
    if (!charges.fit()) {
        // Unless it uploads, the call takes none of that memory, so the driver may judge it.
        const bool uploads =
            parameters != nullptr && (parameters->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0;
        const CUresult result = refuse(!uploads, call, executable, driver::executable_destroy);
        if (parameters != nullptr && result == CUDA_ERROR_OUT_OF_MEMORY) {
            parameters->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
        }
        return result;
    }
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        charges.file_under(*executable);
    }
    return result;
}

// An update cannot be undone, so one that does not fit never reaches the driver.
CUresult update_executable(Cap& cap, const DriverCall& call, CUgraphExec executable, CUgraphNode child,
                           CUgraph graph) {
    const std::vector<SharedCharge> earlier =
        cap.holdings.charges_of_executable(id_of(executable), id_of(child));
    for (const SharedCharge& charge : earlier) {
        charge->leave_behind();  // What earlier launches have not freed stays, beside the new nodes' memory.
    }
    GraphCharges charges(cap, graph, child, earlier);
    const CUresult result = charges.fit() ? call() : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS) {
        charges.file_under(executable);
    }
    return result;
}

CUresult trim_graph_memory(Cap& /*cap*/, const DriverCall& call, CUdevice /*device*/) {
    const CUresult result = call();
    remeasure();
    return result;
}

CUresult destroy_executable(Cap& cap, const DriverCall& call, CUgraphExec executable) {
    Holdings::Taken taken = cap.holdings.take(Kind::executable, id_of(executable));
    for (const auto& [key, holding] : taken) {
        holding.charge->leave_behind();  // What its launches have not freed stays.
    }
    return give_back(cap, call, std::move(taken));
}

}  // namespace deft::memory
