// The memory-info calls under a cap, by which frameworks size themselves.
#include <algorithm>

#include "interpose/driver/api.hpp"
#include "interpose/memory/calls.hpp"

namespace deft::memory {

CUresult get_info(Cap& cap, const DriverCall& call, std::size_t* free, std::size_t* total) {
    const CUresult result = call();
    if (Device* device = result == CUDA_SUCCESS ? cap.device_of(driver::current_context()) : nullptr) {
        if (free != nullptr) {
            *free = std::min<std::size_t>(*free, device->budget.room());
        }
        if (total != nullptr) {
            *total = std::min<std::size_t>(*total, device->budget.limit());
        }
    }
    return result;
}

CUresult get_total(Cap& cap, const DriverCall& call, std::size_t* total, CUdevice ordinal) {
    const CUresult result = call();
    if (const Device* device = result == CUDA_SUCCESS && total != nullptr ? cap.device(ordinal) : nullptr) {
        *total = device->budget.limit();
    }
    return result;
}

}  // namespace deft::memory
