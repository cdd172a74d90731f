// A simulated libnvidia-ml.so.1. It gives the answers and errors that nvml.h describes.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>

#include "tests/sim/machine.hpp"

namespace deft::sim {
namespace {

constexpr unsigned places = 7;

std::atomic<int> clients{0};
std::atomic<bool> began_after_reload{false};

bool driver_was_reloaded() {
    const char* const folder = std::getenv("SIMCUDA_DIR");
    return folder != nullptr && access((std::string(folder) + "/reloaded").c_str(), F_OK) == 0;
}

nvmlDevice_t handle_of(const Part& part) {
    return reinterpret_cast<nvmlDevice_t>(static_cast<std::uintptr_t>(part.number()) + 1);
}

const Board& board_of(const Part& part) {
    return boards().at(static_cast<std::size_t>(part.gpu));
}

/// Its memory and processes need privilege.
bool is_mig_parent(const Part& part) {
    return part.instance < 0 && board_of(part).mig;
}

/// NVML still knows its handle, name and UUID.
bool was_lost(const Part& part) {
    return has_quirk("lost_later") && part.gpu == 0;
}

template <typename Out, typename Body>
nvmlReturn_t on_device(nvmlDevice_t handle, const Out* out, Body body) {
    if (clients.load() == 0) {
        return NVML_ERROR_UNINITIALIZED;
    }
    if (handle == nullptr || out == nullptr) {
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    const auto number = static_cast<int>(reinterpret_cast<std::uintptr_t>(handle) - 1);
    return body(Part{number % 100, number / 100 - 1});
}

template <typename Value>
nvmlReturn_t give(Value* out, Value value, bool supported = true) {
    if (supported) {
        *out = value;
    }
    return supported ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t give_text(char* out, unsigned size, const std::string& text) {
    if (text.size() >= size) {
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    std::memcpy(out, text.c_str(), text.size() + 1);
    return NVML_SUCCESS;
}

nvmlReturn_t give_memory(const Part& part, nvmlMemory_v2_t& memory) {
    if (was_lost(part)) {
        return NVML_ERROR_GPU_IS_LOST;
    }
    if (is_mig_parent(part) || has_quirk("secret_memory")) {
        return NVML_ERROR_NO_PERMISSION;
    }
    if (has_quirk("no_memory")) {
        return NVML_ERROR_NOT_SUPPORTED;
    }
    const Memory known = memory_of(part);
    memory = {memory.version, known.total, known.reserved, known.free(), known.used};
    return NVML_SUCCESS;
}

/// What the _v3 lists of the first R535 drivers are made of.
struct LongProcessInfo {
    nvmlProcessInfo_v2_t known;
    unsigned long long protected_memory = 0;
};

template <typename Info>
nvmlReturn_t give_processes(const Part& part, unsigned& count, Info* infos) {
    if (was_lost(part)) {
        return NVML_ERROR_GPU_IS_LOST;
    }
    if (is_mig_parent(part) || has_quirk("no_processes")) {
        return NVML_ERROR_NO_PERMISSION;
    }
    const std::vector<User> users = listed_users_of(part);
    const bool fits = users.size() <= count;
    count = static_cast<unsigned>(users.size());
    for (std::size_t i = 0; fits && i < users.size(); ++i) {
        infos[i] = Info{nvmlProcessInfo_v2_t{users[i].pid, users[i].memory, ~0U, ~0U}};
    }
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

unsigned load() {
    const char* const percent = std::getenv("SIMNVML_LOAD");
    return percent != nullptr ? static_cast<unsigned>(std::stoul(percent)) : 0;
}

nvmlReturn_t give_samples(const Part& part, unsigned& count, nvmlProcessUtilizationSample_t* samples,
                          unsigned long long since) {
    const std::vector<User> users = listed_users_of(part);
    if (board_of(part).mig || users.empty() || load() == 0) {
        return board_of(part).mig ? NVML_ERROR_NOT_SUPPORTED : NVML_ERROR_NOT_FOUND;
    }
    const bool fits = samples != nullptr && users.size() <= count;
    count = static_cast<unsigned>(users.size());
    for (std::size_t i = 0; fits && i < users.size(); ++i) {
        samples[i] = {users[i].pid, since + 1, load() / count, 0, 0, 0};
    }
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
    if (has_quirk("no_driver")) {
        return NVML_ERROR_DRIVER_NOT_LOADED;
    }
    if (clients++ == 0) {
        began_after_reload = driver_was_reloaded();
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit() {
    return nvmlInit_v2();
}

nvmlReturn_t nvmlShutdown() {
    clients -= clients.load() > 0 ? 1 : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
    return on_device(handle_of({}), count,
                     [&](Part) { return give(count, static_cast<unsigned>(boards().size())); });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
    return on_device(
        index < boards().size() ? handle_of({static_cast<int>(index)}) : nullptr, device, [&](Part part) {
            if (began_after_reload != driver_was_reloaded()) {
                return NVML_ERROR_UNKNOWN;
            }
            if (has_quirk("lost_at_start") && part.gpu == 0) {
                return NVML_ERROR_GPU_IS_LOST;
            }
            return board_of(part).denied ? NVML_ERROR_NO_PERMISSION : give(device, handle_of(part));
        });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
    return on_device(handle_of({}), device, [&](Part) {
        for (Part gpu; gpu.gpu < static_cast<int>(boards().size()); ++gpu.gpu) {
            if (gpu.uuid() == uuid) {
                return give(device, handle_of(gpu));
            }
        }
        return NVML_ERROR_NOT_FOUND;
    });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
    return on_device(device, uuid, [&](Part part) { return give_text(uuid, size, part.uuid()); });
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
    return on_device(device, name, [&](Part part) {
        const std::string model = has_quirk("mixed_models") && part.gpu == 0 ? "Older GPU" : "Simulated GPU";
        return give_text(name, size, model + (part.instance < 0 ? "" : " MIG 1g.10gb"));
    });
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode) {
    return on_device(device, mode, [&](Part part) {
        if (has_quirk("prohibited") && part.gpu == 0) {
            return give(mode, NVML_COMPUTEMODE_PROHIBITED);
        }
        return give(mode, has_quirk("exclusive_process") ? NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
                                                         : NVML_COMPUTEMODE_DEFAULT);
    });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
    return on_device(device, pending != nullptr ? current : nullptr, [&](Part part) {
        give(pending, unsigned{NVML_DEVICE_MIG_ENABLE}, is_mig_parent(part));
        return give(current, unsigned{NVML_DEVICE_MIG_ENABLE}, is_mig_parent(part));
    });
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
    return on_device(device, count, [&](Part part) { return give(count, is_mig_parent(part) ? places : 0); });
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t* found) {
    return on_device(index < places ? device : nullptr, found, [&](Part part) {
        for (const int instance : board_of(part).instances) {
            if (instance == static_cast<int>(index)) {
                return give(found, handle_of({part.gpu, instance}));
            }
        }
        return is_mig_parent(part) ? NVML_ERROR_NOT_FOUND : NVML_ERROR_NOT_SUPPORTED;
    });
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
    return on_device(device, id, [&](Part part) {
        return give(id, static_cast<unsigned>(part.instance) + places, part.instance >= 0);
    });
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) {
    return on_device(device, id, [&](Part part) { return give(id, 0U, part.instance >= 0); });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
    return on_device(device, memory, [&](Part part) {
        return memory->version == nvmlMemory_v2 ? give_memory(part, *memory)
                                                : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
    return on_device(device, memory, [&](Part part) {
        nvmlMemory_v2_t full{};
        const nvmlReturn_t result = give_memory(part, full);
        return result != NVML_SUCCESS ? result
                                      : give(memory, {full.total, full.free, full.used + full.reserved});
    });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
    return on_device(device, rates, [&](Part part) {
        return give(rates, {load(), load() / 2}, !board_of(part).mig);
    });
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t* samples,
                                             unsigned* count, unsigned long long since) {
    return on_device(device, count, [&](Part part) { return give_samples(part, *count, samples, since); });
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
    return on_device(device, milliwatts,
                     [&](Part part) { return give(milliwatts, 70'000U, part.instance < 0); });
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) {
    return on_device(device, milliwatts,
                     [&](Part part) { return give(milliwatts, 400'000U, part.instance < 0); });
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensor*/,
                                      unsigned* celsius) {
    return on_device(device, celsius, [&](Part part) { return give(celsius, 41U, part.instance < 0); });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_v2_t* infos) {
    return on_device(device, count, [&](Part part) {
        return has_quirk("only_mps_list") ? give(count, 0U) : give_processes(part, *count, infos);
    });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* infos) {
    return on_device(device, count, [&](Part part) {
        return has_quirk("early_r535")
                   ? give_processes(part, *count, reinterpret_cast<LongProcessInfo*>(infos))
                   : give_processes(part, *count, infos);
    });
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                        nvmlProcessInfo_v2_t* infos) {
    return on_device(device, count, [&](Part part) {
        return has_quirk("mps_list") ? give_processes(part, *count, infos) : give(count, 0U);
    });
}

}  // extern "C"

}  // namespace deft::sim
