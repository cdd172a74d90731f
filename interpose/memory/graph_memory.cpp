// Allocation nodes under a cap. They get their memory at a launch, but are charged at instantiation, which
// leaves launches alone and fails where a program is ready for it.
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

}  // namespace

CUresult instantiate(Cap& cap, const DriverCall& call, CUgraphExec* executable, CUgraph graph,
                     CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
    RangesByDevice found;
    if (graph != nullptr && executable != nullptr) {
        const driver::Scope scope(driver::current_context());
        find_allocations(cap, graph, found);
    }
    const auto context = found.empty() ? std::nullopt : contexts::find(driver::current_context());
    std::vector<Holdings::Record> records;
    for (auto& [device, ranges] : found) {
        // Nodes that reuse each other's memory have the same addresses.
        SharedCharge charge =
            device->budget.charge(footprint(covered_bytes(std::move(ranges))), device->graph_memory);
        if (charge == nullptr) {
            // Unless it uploads, the call takes none of that memory, so the driver may judge it.
            const bool uploads =
                parameters != nullptr && (parameters->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0;
            const CUresult result = refuse(!uploads, call, executable, driver::executable_destroy);
            if (parameters != nullptr && result == CUDA_ERROR_OUT_OF_MEMORY) {
                parameters->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
            }
            return result;
        }
        records.push_back(Holdings::prepare(std::move(charge), context ? context->owner : no_owner));
    }
    const CUresult result = call();
    if (result == CUDA_SUCCESS && executable != nullptr) {
        for (Holdings::Record& record : records) {
            cap.holdings.add(Kind::executable, id_of(*executable), std::move(record));
        }
    }
    return result;
}

CUresult destroy_executable(Cap& cap, const DriverCall& call, CUgraphExec executable) {
    return give_back(cap, call, cap.holdings.take(Kind::executable, id_of(executable)));
}

}  // namespace deft::memory
