#include "tests/sim/capacity.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

struct Taken {
    std::size_t by_contexts = 0;
    std::size_t allocated = 0;

    [[nodiscard]] std::size_t sum() const { return by_contexts + allocated; }
};

std::map<int, Taken>& taken() {
    static auto* const all = new std::map<int, Taken>;
    return *all;
}

void take(int device, std::size_t size) {
    const Part& part = device_at(device).part;
    require(size < SIZE_MAX / 2 && use_memory(part, taken()[device].sum() + size), CUDA_ERROR_OUT_OF_MEMORY);
}

}  // namespace

Backing::Backing(int device, std::size_t size) : device_(device), size_(size) {
    if (device < 0) {
        return;
    }
    take(device, size);
    taken()[device].allocated += size;
    const char* const alarm = std::getenv("SIMCUDA_ALARM_MIB");
    if (alarm != nullptr && taken()[device].allocated > std::stoul(alarm) << 20U) {
        die("more memory is taken than SIMCUDA_ALARM_MIB allows");
    }
}

Backing::~Backing() {
    if (device_ >= 0) {
        taken()[device_].allocated -= size_;
        use_memory(driver().devices[static_cast<std::size_t>(device_)].part, taken()[device_].sum());
    }
}

void take_context_memory(int device) {
    take(device, context_memory() - taken()[device].by_contexts);
    taken()[device].by_contexts = context_memory();
}

void give_up_all_memory() {
    for (const auto& [device, bytes] : taken()) {
        forget_user(device_at(device).part);
    }
}

void take_back_all_memory() {
    for (const auto& [device, bytes] : taken()) {
        take(device, 0);
    }
}

int device_of(const CUmemLocation& location) {
    require(location.type != CU_MEM_LOCATION_TYPE_INVALID);
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN) {
        return device_at(location.localized.deviceId).primary.device;
    }
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device_at(location.id).primary.device : -1;
}

CUdeviceptr unique_addresses(std::size_t size) {
    static CUdeviceptr next = CUdeviceptr{1} << 60U;
    return std::exchange(next, next + size);
}

SIM_ENTRY(cuDeviceTotalMem, 3020, cuDeviceTotalMem_v2, (std::size_t * total, CUdevice device),
          { *total = memory_of(device_at(device).part).usable(); })

SIM_ENTRY(cuMemGetInfo, 3020, cuMemGetInfo_v2, (std::size_t * free, std::size_t* total), {
    const int device = context_of().device;
    const Memory memory = memory_without_self(device_at(device).part);
    *free = memory.free() - std::min(memory.free(), taken()[device].sum());
    *total = memory.usable();
})

}  // namespace deft::sim
