// Start-up and device queries.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/sim/entry.hpp"
#include "tests/sim/state.hpp"

namespace deft::sim {
namespace {

void get_uuid(CUuuid* uuid, const Part& part) {
    std::memcpy(uuid->bytes, part.uuid_bytes().data(), sizeof uuid->bytes);
}

int attribute_value(CUdevice_attribute attribute) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
            require(settings().version >= 12030);
            return settings().mps ? 1 : 0;
        case CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR:
            return settings().no_memops ? 0 : 1;
        case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
        case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
        case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
        case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
            return 1;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
            return 9;
        default:
            return 0;
    }
}

}  // namespace

SIM_LIST(cuInit, 2000, false, cuInit);
extern "C" CUresult cuInit(unsigned flags) {
    if (driver().phase == Phase::forked) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (flags != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (std::getenv("SIMCUDA_NOT_READY") != nullptr) {
        return CUDA_ERROR_SYSTEM_NOT_READY;
    }
    const std::scoped_lock lock(driver().mutex);
    reenter_dlsym("cuLaunchKernel");  // The real driver too loads libraries while it keeps other threads out.
    if (driver().phase == Phase::loaded) {
        for (const Part& part : visible_parts()) {
            driver().devices.push_back(
                {.primary = {.device = static_cast<int>(driver().devices.size())}, .part = part});
        }
        if (driver().devices.empty()) {
            return CUDA_ERROR_NO_DEVICE;
        }
        if (const char* scale = std::getenv("CUDA_SCALE_LAUNCH_QUEUES");
            scale != nullptr && settings().version >= 12060) {
            driver().queue_depth = static_cast<std::size_t>(1024 * std::stod(scale));
        }
        if (const char* count = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS")) {
            driver().work_queues = std::stoul(count);
        }
        pthread_atfork(nullptr, nullptr, [] { driver().phase = Phase::forked; });
        driver().phase = Phase::ready;
    }
    return CUDA_SUCCESS;
}

SIM_ENTRY(cuDeviceGetCount, 2000, cuDeviceGetCount, (int* count),
          { *count = static_cast<int>(driver().devices.size()); })

SIM_ENTRY(cuDeviceGet, 2000, cuDeviceGet, (CUdevice * device, int ordinal),
          { *device = device_at(ordinal).primary.device; })

SIM_ENTRY(cuDeviceGetName, 2000, cuDeviceGetName, (char* name, int size, CUdevice device), {
    device_at(device);
    require(size > 0 && std::snprintf(name, static_cast<std::size_t>(size), "Simulated GPU") > 0);
})

SIM_ENTRY(cuDeviceGetUuid, 9020, cuDeviceGetUuid, (CUuuid * uuid, CUdevice device),
          { get_uuid(uuid, {device_at(device).part.gpu}); })

SIM_ENTRY(cuDeviceGetUuid, 11040, cuDeviceGetUuid_v2, (CUuuid * uuid, CUdevice device),
          { get_uuid(uuid, device_at(device).part); })

SIM_ENTRY(cuDeviceGetAttribute, 2000, cuDeviceGetAttribute,
          (int* value, CUdevice_attribute attribute, CUdevice device), {
              device_at(device);
              *value = attribute_value(attribute);
          })

}  // namespace deft::sim
