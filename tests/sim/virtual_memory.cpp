// Virtual memory. It lives while a reference to its handle or a mapping does, and needs no context.
#include "tests/sim/capacity.hpp"
#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

using std::size_t;
using Handle = CUmemGenericAllocationHandle;

constexpr size_t granularity = size_t{2} << 20U;

struct VirtualMemory {
    std::multimap<Handle, std::shared_ptr<Backing>> references;
    std::map<CUdeviceptr, std::pair<Handle, std::shared_ptr<Backing>>> mappings;
};

VirtualMemory& state() {
    static auto* const all = new VirtualMemory;
    return *all;
}

auto reference_to(Handle handle) {
    const auto found = state().references.find(handle);
    require(found != state().references.end());
    return found;
}

void retain(Handle* handle, CUdeviceptr address) {
    const auto after = state().mappings.upper_bound(address);
    require(after != state().mappings.begin());
    const auto& [start, mapped] = *std::prev(after);
    require(address - start < mapped.second->size());
    *handle = state().references.insert(mapped)->first;
}

void unmap(CUdeviceptr address, size_t size) {
    auto& mappings = state().mappings;
    require(mappings.contains(address));
    mappings.erase(mappings.find(address), mappings.lower_bound(address + size));
}

}  // namespace

SIM_ENTRY(cuMemGetAllocationGranularity, 10020, cuMemGetAllocationGranularity,
          (size_t * size, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
          { *size = granularity; })

SIM_ENTRY(cuMemCreate, 10020, cuMemCreate,
          (Handle * handle, size_t size, const CUmemAllocationProp* properties, unsigned long long flags), {
              require(handle != nullptr && size > 0 && size % granularity == 0 && flags == 0);
              auto backing = std::make_shared<Backing>(device_of(properties->location), size);
              *handle = state().references.emplace(unique_addresses(1), std::move(backing))->first;
          })

SIM_ENTRY(cuMemRelease, 10020, cuMemRelease, (Handle handle),
          { state().references.erase(reference_to(handle)); })

SIM_ENTRY(cuMemRetainAllocationHandle, 11000, cuMemRetainAllocationHandle, (Handle * handle, void* address),
          { retain(handle, reinterpret_cast<CUdeviceptr>(address)); })

SIM_ENTRY(cuMemAddressReserve, 10020, cuMemAddressReserve,
          (CUdeviceptr * address, size_t size, size_t, CUdeviceptr, unsigned long long),
          { *address = unique_addresses(size); })

SIM_ENTRY(cuMemMap, 10020, cuMemMap, (CUdeviceptr address, size_t, size_t, Handle handle, unsigned long long),
          { require(state().mappings.emplace(address, *reference_to(handle)).second); })

SIM_ENTRY(cuMemUnmap, 10020, cuMemUnmap, (CUdeviceptr address, size_t size), { unmap(address, size); })

}  // namespace deft::sim
