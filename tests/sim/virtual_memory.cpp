// Virtual memory. It lives while a reference to its handle or a mapping does, and needs no context. Its
// content is a part of one file in memory, so that it can be mapped at several addresses.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "tests/sim/capacity.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/memory.hpp"

namespace deft::sim {
namespace {

using std::size_t;
using Handle = CUmemGenericAllocationHandle;

constexpr size_t granularity = size_t{2} << 20U;

int content_file() {
    static const int file = memfd_create("simcuda", MFD_CLOEXEC);
    return file;
}

struct Physical {
    Physical(const CUmemAllocationProp& its_properties, size_t size)
        : properties(its_properties), backing(device_of(properties.location), size) {
        static off_t end = 0;
        offset = std::exchange(end, end + static_cast<off_t>(size));
        require(ftruncate(content_file(), end) == 0, CUDA_ERROR_OPERATING_SYSTEM);
    }
    ~Physical() {
        fallocate(content_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                  static_cast<off_t>(backing.size()));
    }
    Physical(const Physical&) = delete;
    Physical& operator=(const Physical&) = delete;

    CUmemAllocationProp properties;
    Backing backing;
    off_t offset = 0;
};

struct View {
    Handle handle;
    std::shared_ptr<Physical> physical;
    size_t size;
    std::map<int, CUmemAccess_flags> access{};  ///< By device.
};

struct VirtualMemory {
    std::map<CUdeviceptr, size_t> reservations;
    std::multimap<Handle, std::shared_ptr<Physical>> references;
    std::map<CUdeviceptr, View> views;
    std::map<int, Context> owners;  ///< They stand for devices in Driver::memory, and never end.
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

View& view_at(CUdeviceptr address) {
    const auto after = state().views.upper_bound(address);
    require(after != state().views.begin() &&
            address - std::prev(after)->first < std::prev(after)->second.size);
    return std::prev(after)->second;
}

std::pair<CUdeviceptr, size_t> reservation_of(CUdeviceptr address, size_t size) {
    const auto after = state().reservations.upper_bound(address);
    require(after != state().reservations.begin() &&
            address + size <= std::prev(after)->first + std::prev(after)->second);
    return *std::prev(after);
}

auto views_in(CUdeviceptr address, size_t size) {
    return std::ranges::subrange(state().views.lower_bound(address),
                                 state().views.lower_bound(address + size));
}

/// Fails unless whole mappings fill the range.
auto views_that_fill(CUdeviceptr address, size_t size) {
    CUdeviceptr next = address;
    for (const auto& [start, view] : views_in(address, size)) {
        require(start == std::exchange(next, start + view.size));
    }
    require(size > 0 && next == address + size);
    return views_in(address, size);
}

/// Tells the rest of the driver what work can reach in the reservation that holds the address.
void list_reachable(CUdeviceptr address) {
    const auto [first, size] = reservation_of(address, 1);
    auto& memory = driver().memory;
    memory.erase(memory.lower_bound(first), memory.lower_bound(first + size));
    Allocation* run = nullptr;
    CUdeviceptr end = 0;
    for (const auto& [start, view] : views_in(first, size)) {
        if (view.access.empty()) {
            continue;
        }
        if (run == nullptr || start != end) {
            Context& owner = state().owners[view.physical->properties.location.id];
            owner.device = view.physical->properties.location.id;
            run = &(memory[start] = {Allocation::Kind::device, 0, &owner, nullptr, true});
        }
        run->size += view.size;
        end = start + view.size;
    }
}

void* make_inaccessible(CUdeviceptr address, size_t size) {
    return mmap(to_pointer(address), size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED : 0), -1, 0);
}

CUdeviceptr reserve(size_t size) {
    require(size > 0 && size % granularity == 0);
    void* const loose = make_inaccessible(0, size + granularity);
    require(loose != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    const size_t before = granularity - to_address(loose) % granularity;
    const CUdeviceptr address = to_address(loose) + before;
    munmap(loose, before);
    munmap(to_pointer(address + size), granularity - before);
    state().reservations[address] = size;
    return address;
}

void free_reservation(CUdeviceptr address, size_t size) {
    require(reservation_of(address, size) == std::pair(address, size) && views_in(address, size).empty());
    state().reservations.erase(address);
    munmap(to_pointer(address), size);
}

void map(CUdeviceptr address, size_t size, Handle handle) {
    const std::shared_ptr<Physical> physical = reference_to(handle)->second;
    reservation_of(address, size);
    require(address % granularity == 0 && size % granularity == 0 && size <= physical->backing.size() &&
            views_in(address, size).empty());
    require(mmap(to_pointer(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED, content_file(),
                 physical->offset) != MAP_FAILED);
    state().views.emplace(address, View{handle, physical, size});
}

void unmap(CUdeviceptr address, size_t size) {
    const auto views = views_that_fill(address, size);
    make_inaccessible(address, size);
    state().views.erase(views.begin(), views.end());
    list_reachable(address);
}

void set_access(CUdeviceptr address, size_t size, std::span<const CUmemAccessDesc> descriptions) {
    for (auto& [start, view] : views_that_fill(address, size)) {
        for (const CUmemAccessDesc& each : descriptions) {
            view.access[device_of(each.location)] = each.flags;
        }
        std::erase_if(view.access,
                      [](const auto& each) { return each.second == CU_MEM_ACCESS_FLAGS_PROT_NONE; });
        int protection = PROT_NONE;
        for (const auto& [device, flags] : view.access) {
            protection |= flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE : PROT_READ;
        }
        mprotect(to_pointer(start), view.size, protection);
    }
    list_reachable(address);
}

}  // namespace

SIM_ENTRY(cuMemGetAllocationGranularity, 10020, cuMemGetAllocationGranularity,
          (size_t * size, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
          { *size = granularity; })

SIM_ENTRY(cuMemCreate, 10020, cuMemCreate,
          (Handle * handle, size_t size, const CUmemAllocationProp* properties, unsigned long long flags), {
              require(handle != nullptr && size > 0 && size % granularity == 0 && flags == 0);
              auto physical = std::make_shared<Physical>(*properties, size);
              *handle = state().references.emplace(unique_addresses(1), std::move(physical))->first;
          })

SIM_ENTRY(cuMemRelease, 10020, cuMemRelease, (Handle handle),
          { state().references.erase(reference_to(handle)); })

SIM_ENTRY(cuMemRetainAllocationHandle, 11000, cuMemRetainAllocationHandle, (Handle * handle, void* address), {
    const View& view = view_at(to_address(address));
    *handle = state().references.emplace(view.handle, view.physical)->first;
})

SIM_ENTRY(cuMemGetAllocationPropertiesFromHandle, 10020, cuMemGetAllocationPropertiesFromHandle,
          (CUmemAllocationProp * properties, Handle handle),
          { *properties = reference_to(handle)->second->properties; })

SIM_ENTRY(cuMemExportToShareableHandle, 10020, cuMemExportToShareableHandle,
          (void* descriptor, Handle handle, CUmemAllocationHandleType type, unsigned long long), {
              require((reference_to(handle)->second->properties.requestedHandleTypes & type) != 0);
              *static_cast<int*>(descriptor) = fcntl(content_file(), F_DUPFD_CLOEXEC, 0);
          })

SIM_ENTRY(cuMemAddressReserve, 10020, cuMemAddressReserve,
          (CUdeviceptr * address, size_t size, size_t, CUdeviceptr, unsigned long long),
          { *address = reserve(size); })

SIM_ENTRY(cuMemAddressFree, 10020, cuMemAddressFree, (CUdeviceptr address, size_t size),
          { free_reservation(address, size); })

SIM_ENTRY(cuMemMap, 10020, cuMemMap,
          (CUdeviceptr address, size_t size, size_t offset, Handle handle, unsigned long long flags), {
              require(offset == 0 && flags == 0);
              map(address, size, handle);
          })

SIM_ENTRY(cuMemUnmap, 10020, cuMemUnmap, (CUdeviceptr address, size_t size), { unmap(address, size); })

SIM_ENTRY(cuMemSetAccess, 10020, cuMemSetAccess,
          (CUdeviceptr address, size_t size, const CUmemAccessDesc* descriptions, size_t count), {
              set_access(address, size, {descriptions, count});
          })

SIM_ENTRY(cuMemGetAccess, 10020, cuMemGetAccess,
          (unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address), {
              const auto& access = view_at(address).access;
              const auto found = access.find(device_of(*location));
              *flags = found != access.end() ? found->second : CU_MEM_ACCESS_FLAGS_PROT_NONE;
          })

}  // namespace deft::sim
