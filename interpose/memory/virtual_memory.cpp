// Virtual memory under a cap. It belongs to no context, and the calling thread needs none.
#include "interpose/memory/admission.hpp"
#include "interpose/memory/calls.hpp"

namespace deft::memory {

CUresult create_handle(Cap& cap, const DriverCall& call, CUmemGenericAllocationHandle* handle,
                       std::size_t bytes, const CUmemAllocationProp* properties, unsigned long long flags) {
    Device* const device =
        properties != nullptr && bytes != 0 ? cap.device_at(properties->location) : nullptr;
    if (device == nullptr) {
        return call();
    }
    if (Grant grant = ask_for(*device, bytes); grant.charge) {
        return admit(cap, call, Kind::handle, handle, std::move(grant.charge));
    }
    std::size_t unit = 0;
    const bool in_doubt =
        flags != 0 || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        driver::handle_granularity(&unit, properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS ||
        unit == 0 || bytes % unit != 0;
    return refuse(in_doubt, call, handle, driver::handle_release);
}

CUresult retain_handle(Cap& cap, const DriverCall& call, CUmemGenericAllocationHandle* handle,
                       void* address) {
    Holdings::Record record = Holdings::prepare();
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        cap.holdings.retain(*handle, id_of(address), std::move(record));
    }
    return result;
}

CUresult release_handle(Cap& cap, const DriverCall& call, CUmemGenericAllocationHandle handle) {
    return give_back(cap, call, cap.holdings.take(Kind::handle, handle));
}

CUresult map(Cap& cap, const DriverCall& call, CUdeviceptr address, std::size_t bytes, std::size_t /*offset*/,
             CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
    Holdings::Record record = Holdings::prepare();
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        cap.holdings.map(address, bytes, handle, std::move(record));
    }
    return result;
}

CUresult unmap(Cap& cap, const DriverCall& call, CUdeviceptr address, std::size_t bytes) {
    return give_back(cap, call, cap.holdings.take_mappings(address, bytes));
}

}  // namespace deft::memory
