// The memory-info calls under a cap or quota, and beside reservations, by which frameworks size themselves.
#include <algorithm>

#include "interpose/driver/api.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/memory/shared_device.hpp"

namespace deft::memory {

CUresult get_info(Cap& cap, const DriverCall& call, std::size_t* free, std::size_t* total) {
    const CUresult result = call();
    if (Device* device = result == CUDA_SUCCESS ? cap.device_of(driver::current_context()) : nullptr) {
        if (free != nullptr) {
            const std::uint64_t within_limits = device->budget.room();
            const bool reserved = device->shared.has_promises();
            *free = std::min<std::size_t>(reserved ? device->shared.look().promises.room_in(*free) : *free,
                                          within_limits);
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
        *total = std::min<std::size_t>(*total, device->budget.limit());
    }
    return result;
}

}  // namespace deft::memory
