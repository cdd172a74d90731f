#include "tests/sim/capacity.hpp"

#include <cstdlib>
#include <utility>

#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

constexpr std::size_t device_bytes = std::size_t{16} << 30U;

std::size_t& taken_on(int device) {
    static auto* const all = new std::map<int, std::size_t>;
    return (*all)[device];
}

}  // namespace

Backing::Backing(int device, std::size_t size) : device_(device), size_(size) {
    require(size <= device_bytes - taken_on(device), CUDA_ERROR_OUT_OF_MEMORY);
    taken_on(device) += size;
    const char* const alarm = std::getenv("SIMCUDA_ALARM_MIB");
    if (alarm != nullptr && device >= 0 && taken_on(device) > std::stoul(alarm) << 20U) {
        die("more memory is taken than SIMCUDA_ALARM_MIB allows");
    }
}

Backing::~Backing() {
    taken_on(device_) -= size_;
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

SIM_ENTRY(cuDeviceTotalMem, 3020, cuDeviceTotalMem_v2, (std::size_t * total, CUdevice device), {
    device_at(device);
    *total = device_bytes;
})

SIM_ENTRY(cuMemGetInfo, 3020, cuMemGetInfo_v2, (std::size_t * free, std::size_t* total), {
    *free = device_bytes - taken_on(context_of().device);
    *total = device_bytes;
})

}  // namespace deft::sim
