#include "tests/sim/memory.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <fstream>

#include "tests/sim/capacity.hpp"
#include "tests/sim/capture.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

using Kind = Allocation::Kind;

void* allocate(Kind kind, std::size_t size) {
    Context& context = context_of();
    check_unsafe_call();
    take_host_time(settings().allocation_time);
    auto backing = std::make_shared<Backing>(kind == Kind::device ? context.device : -1, size);
    void* const memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED);
    driver().memory[to_address(memory)] = {kind, size, &context, std::move(backing)};
    return memory;
}

void unmap(CUdeviceptr address, const Allocation& allocation) {
    if (allocation.kind != Kind::registered) {
        munmap(to_pointer(address), allocation.size);
    }
}

void release(Kind kind, CUdeviceptr address, CUresult if_unknown) {
    check_unsafe_call();
    const auto found = driver().memory.find(address);
    require(found != driver().memory.end() && found->second.kind == kind && !found->second.is_virtual,
            if_unknown);
    unmap(address, found->second);
    driver().memory.erase(found);
}

struct Mapping {
    bool writable = false;
    bool shared = false;
    std::string path;
};

Mapping mapping_at(CUdeviceptr address) {
    std::ifstream maps("/proc/self/maps");
    CUdeviceptr start = 0;
    CUdeviceptr end = 0;
    char dash = 0;
    std::string permissions;
    std::string rest;
    while (maps >> std::hex >> start >> dash >> end >> permissions && std::getline(maps, rest)) {
        if (address >= start && address < end) {
            return {permissions.starts_with("rw"), permissions.ends_with('s'),
                    rest.substr(std::min(rest.find('/'), rest.size()))};
        }
    }
    return {};
}

bool is_in_memory(std::string path) {
    if (path.starts_with("/memfd:") || path.starts_with("/dev/zero")) {
        return true;
    }
    // The file, and folders above it, may have been removed since it was mapped.
    struct statfs system {};
    while (!path.empty() && statfs(path.c_str(), &system) != 0) {
        path.erase(path.rfind('/'));
    }
    return system.f_type == TMPFS_MAGIC;
}

void register_host(CUdeviceptr address, std::size_t size) {
    Context& context = context_of();
    check_unsafe_call();
    const Mapping mapping = mapping_at(address);
    require(!settings().no_host_register || !mapping.shared, CUDA_ERROR_NOT_SUPPORTED);
    // Linux refuses a long-term pin on a shared mapping whose pages are written back to a disk.
    require(size > 0 && mapping.writable && (!mapping.shared || is_in_memory(mapping.path)));
    for (const auto& [start, allocation] : driver().memory) {
        require(address >= start + allocation.size || start >= address + size,
                CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    }
    driver().memory[address] = {Kind::registered, size, &context};
}

void unregister_host(CUdeviceptr address) {
    if (settings().strict_unpin) {
        const Context& context = context_of();
        if (!engine_of(context).tails(context, [](const Stream&) { return true; }).empty()) {
            die("host memory is unregistered beside unfinished work");
        }
    }
    release(Kind::registered, address, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

/// An unknown address is no error, and gives default values.
void pointer_attribute(CUpointer_attribute attribute, void* value, CUdeviceptr address) {
    const Allocation* const allocation = find_allocation(address, 1);
    const bool known = allocation != nullptr;
    switch (attribute) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: {
            const unsigned type =
                known && allocation->kind == Kind::device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
            *static_cast<unsigned*>(value) = known ? type : 0;
            break;
        }
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
            *static_cast<unsigned*>(value) = 0;
            break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
            *static_cast<CUdeviceptr*>(value) =
                known ? std::prev(driver().memory.upper_bound(address))->first : 0;
            break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *static_cast<int*>(value) = known ? allocation->context->device : CU_DEVICE_INVALID;
            break;
        default:
            require(false, CUDA_ERROR_NOT_SUPPORTED);
    }
}

}  // namespace

const Allocation* find_allocation(CUdeviceptr address, std::size_t size) {
    auto found = driver().memory.upper_bound(address);
    if (found == driver().memory.begin()) {
        return nullptr;
    }
    --found;
    return address + size <= found->first + found->second.size ? &found->second : nullptr;
}

void* device_access(CUdeviceptr address, std::size_t size) {
    if (find_allocation(address, size) == nullptr) {
        die("access to memory that is not allocated or registered");
    }
    return to_pointer(address);
}

void free_memory_of(const Context& context) {
    free_arrays_of(context);
    std::erase_if(driver().memory, [&](const auto& item) {
        if (item.second.context == &context) {
            unmap(item.first, item.second);
        }
        return item.second.context == &context;
    });
}

SIM_ENTRY(cuMemAlloc, 3020, cuMemAlloc_v2, (CUdeviceptr * address, std::size_t size), {
    require(address != nullptr);
    *address = to_address(allocate(Kind::device, size));
})

SIM_ENTRY(cuMemAllocPitch, 3020, cuMemAllocPitch_v2,
          (CUdeviceptr * address, std::size_t* pitch, std::size_t width, std::size_t height,
           unsigned element),
          {
              require(element == 4 || element == 8 || element == 16);
              *pitch = (width + 511) / 512 * 512;
              *address = to_address(allocate(Kind::device, *pitch * height));
          })

SIM_ENTRY(cuMemAllocManaged, 6000, cuMemAllocManaged,
          (CUdeviceptr * address, std::size_t size, unsigned flags), {
              require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
              *address = to_address(allocate(Kind::device, size));
          })

SIM_ENTRY(cuMemFree, 3020, cuMemFree_v2, (CUdeviceptr address), {
    if (!return_to_pool(address, nullptr)) {
        release(Kind::device, address, CUDA_ERROR_INVALID_VALUE);
    }
})

SIM_ENTRY(cuMemHostAlloc, 2020, cuMemHostAlloc, (void** pointer, std::size_t size, unsigned),
          { *pointer = allocate(Kind::pinned, size); })

SIM_ENTRY(cuMemFreeHost, 2000, cuMemFreeHost, (void* pointer),
          { release(Kind::pinned, to_address(pointer), CUDA_ERROR_INVALID_VALUE); })

SIM_ENTRY(cuMemHostRegister, 6050, cuMemHostRegister_v2, (void* pointer, std::size_t size, unsigned),
          { register_host(to_address(pointer), size); })

SIM_ENTRY(cuMemHostUnregister, 4000, cuMemHostUnregister, (void* pointer),
          { unregister_host(to_address(pointer)); })

SIM_ENTRY(cuPointerGetAttributes, 7000, cuPointerGetAttributes,
          (unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address), {
              for (unsigned index = 0; index < count; ++index) {
                  pointer_attribute(attributes[index], values[index], address);
              }
          })

SIM_ENTRY(cuPointerSetAttribute, 6000, cuPointerSetAttribute,
          (const void*, CUpointer_attribute attribute, CUdeviceptr address), {
              require(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS &&
                      find_allocation(address, 1) != nullptr);
          })

SIM_ENTRY(cuMemGetAddressRange, 3020, cuMemGetAddressRange_v2,
          (CUdeviceptr * start, std::size_t* size, CUdeviceptr address), {
              const Allocation* const allocation = find_allocation(address, 1);
              require(allocation != nullptr, CUDA_ERROR_NOT_FOUND);
              *start = std::prev(driver().memory.upper_bound(address))->first;
              *size = allocation->size;
          })

SIM_ENTRY(cuCtxEnablePeerAccess, 4000, cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags),
          { require(flags == 0 && context_of(peer).device != context_of().device); })

SIM_ENTRY(cuMemHostGetDevicePointer, 3020, cuMemHostGetDevicePointer_v2,
          (CUdeviceptr * address, void* pointer, unsigned flags), {
              context_of();
              const Allocation* const allocation = find_allocation(to_address(pointer), 1);
              require(flags == 0 && allocation != nullptr && allocation->kind != Kind::device);
              *address = to_address(pointer);
          })

}  // namespace deft::sim
