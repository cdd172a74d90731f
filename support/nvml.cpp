#include "support/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvml.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "support/nvml_function.hpp"

namespace deft {
/// All are looked up at once. A lookup takes the loader's lock, which a thread that waits for a device may
/// hold.
struct Nvml::Api {
    void* library;
#define DEFT_NVML(name) \
    NvmlFunction<decltype(&::name)> name { library, #name }
    DEFT_NVML(nvmlDeviceGetCount_v2);
    DEFT_NVML(nvmlDeviceGetHandleByIndex_v2);
    DEFT_NVML(nvmlDeviceGetUUID);
    DEFT_NVML(nvmlDeviceGetName);
    DEFT_NVML(nvmlDeviceGetComputeMode);
    DEFT_NVML(nvmlDeviceGetMigMode);
    DEFT_NVML(nvmlDeviceGetMaxMigDeviceCount);
    DEFT_NVML(nvmlDeviceGetMigDeviceHandleByIndex);
    DEFT_NVML(nvmlDeviceGetGpuInstanceId);
    DEFT_NVML(nvmlDeviceGetComputeInstanceId);
    DEFT_NVML(nvmlDeviceGetComputeRunningProcesses_v3);
    DEFT_NVML(nvmlDeviceGetUtilizationRates);
    DEFT_NVML(nvmlDeviceGetMemoryInfo_v2);
    DEFT_NVML(nvmlDeviceGetMemoryInfo);
    DEFT_NVML(nvmlDeviceGetGraphicsRunningProcesses_v3);
    DEFT_NVML(nvmlInit_v2);
    DEFT_NVML(nvmlShutdown);
#undef DEFT_NVML
};

namespace {

template <typename Query>
std::string text_of(Query query, nvmlDevice_t handle) {
    std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1> text{};
    return query(handle, text.data(), unsigned{text.size() - 1}) == NVML_SUCCESS ? text.data() : "";
}

template <typename Query>
std::optional<std::uint32_t> number_of(Query query, nvmlDevice_t handle) {
    unsigned number = 0;
    return query(handle, &number) == NVML_SUCCESS ? std::optional(number) : std::nullopt;
}

template <typename Query>
std::optional<std::vector<DeviceProcess>> processes_of(Query query, nvmlDevice_t handle) {
    constexpr unsigned spare = 64;
    constexpr unsigned most = 1U << 16U;
    unsigned count = 0;
    std::vector<nvmlProcessInfo_t> found;
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    // The list can grow between two calls.
    for (int tries = 0; tries < 8 && result == NVML_ERROR_INSUFFICIENT_SIZE; ++tries) {
        count = std::min(count, most) * 2 + spare;
        found.resize(count);
        result = query(handle, &count, found.data());
    }
    if (result != NVML_SUCCESS || count > found.size()) {
        return std::nullopt;
    }
    std::vector<DeviceProcess> processes(count);
    for (std::size_t i = 0; i < count; ++i) {
        processes[i].pid = found[i].pid;
        if (found[i].usedGpuMemory != static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE)) {
            processes[i].memory = found[i].usedGpuMemory;
        }
    }
    return processes;
}

class Reader {
public:
    Reader(const Nvml::Api& api, bool with_use) : api_(api), with_use_(with_use) {}

    std::vector<Device> read() {
        unsigned count = 0;
        if (const nvmlReturn_t result = api_.nvmlDeviceGetCount_v2(&count); result != NVML_SUCCESS) {
            throw std::runtime_error(
                fmt::format("NVML cannot count the GPUs (error {})", static_cast<int>(result)));
        }
        std::uint32_t ordinal = 0;
        for (unsigned index = 0; index < count; ++index) {
            // The count includes GPUs that a cgroup keeps from this process.
            if (nvmlDevice_t handle{}; api_.nvmlDeviceGetHandleByIndex_v2(index, &handle) == NVML_SUCCESS) {
                add_gpu(handle, index, ordinal++);
            }
        }
        return std::move(devices_);
    }

private:
    void add_gpu(nvmlDevice_t handle, std::uint32_t index, std::uint32_t ordinal) {
        Device gpu;
        gpu.uuid = gpu.gpu_uuid = text_of(api_.nvmlDeviceGetUUID, handle);
        gpu.name = gpu.gpu_name = text_of(api_.nvmlDeviceGetName, handle);
        gpu.gpu_index = index;
        gpu.gpu_ordinal = ordinal;
        nvmlComputeMode_t mode = NVML_COMPUTEMODE_DEFAULT;
        api_.nvmlDeviceGetComputeMode(handle, &mode);
        gpu.usable = !gpu.uuid.empty() && mode != NVML_COMPUTEMODE_PROHIBITED;

        unsigned current = 0;
        unsigned pending = 0;
        if (api_.nvmlDeviceGetMigMode(handle, &current, &pending) == NVML_SUCCESS &&
            current == NVML_DEVICE_MIG_ENABLE) {
            if (add_instances(handle, gpu)) {
                return;
            }
            gpu.usable = false;
        }
        add(handle, std::move(gpu));
    }

    bool add_instances(nvmlDevice_t parent, const Device& gpu) {
        const std::size_t before = devices_.size();
        const std::uint32_t places = number_of(api_.nvmlDeviceGetMaxMigDeviceCount, parent).value_or(0);
        for (std::uint32_t index = 0; index < places; ++index) {
            nvmlDevice_t handle{};
            if (api_.nvmlDeviceGetMigDeviceHandleByIndex(parent, index, &handle) != NVML_SUCCESS) {
                continue;  // A gap, or someone else's instance.
            }
            Device instance = gpu;
            instance.uuid = text_of(api_.nvmlDeviceGetUUID, handle);
            instance.name = text_of(api_.nvmlDeviceGetName, handle);
            instance.mig = {index, number_of(api_.nvmlDeviceGetGpuInstanceId, handle),
                            number_of(api_.nvmlDeviceGetComputeInstanceId, handle)};
            instance.usable = gpu.usable && !instance.uuid.empty();
            add(handle, std::move(instance));
        }
        return devices_.size() > before;
    }

    void add(nvmlDevice_t handle, Device device) {
        if (with_use_) {
            // In this order, what a holder allocates in between counts twice, rather than not at all.
            device.processes = processes_of(api_.nvmlDeviceGetComputeRunningProcesses_v3, handle);
            device.memory = memory_of(handle);
            if (nvmlUtilization_t rates{};
                api_.nvmlDeviceGetUtilizationRates(handle, &rates) == NVML_SUCCESS) {
                device.utilization = rates.gpu;
            }
            leave_out_desktop(handle, device);
        }
        devices_.push_back(std::move(device));
    }

    std::optional<DeviceMemory> memory_of(nvmlDevice_t handle) const {
        nvmlMemory_v2_t memory{};
        memory.version = nvmlMemory_v2;
        if (api_.nvmlDeviceGetMemoryInfo_v2(handle, &memory) == NVML_SUCCESS) {
            return DeviceMemory{memory.total, memory.free, memory.used};
        }
        // Its "used" includes the driver's own share.
        if (nvmlMemory_t old{}; api_.nvmlDeviceGetMemoryInfo(handle, &old) == NVML_SUCCESS) {
            return DeviceMemory{old.total, old.free, std::nullopt};
        }
        return std::nullopt;
    }

    void leave_out_desktop(nvmlDevice_t handle, Device& device) const {
        const auto drawing = processes_of(api_.nvmlDeviceGetGraphicsRunningProcesses_v3, handle);
        if (drawing && device.memory && device.memory->allocated) {
            std::uint64_t& allocated = *device.memory->allocated;
            for (const DeviceProcess& process : *drawing) {
                allocated -= std::min(allocated, process.memory.value_or(0));
            }
        }
    }

    const Nvml::Api& api_;
    bool with_use_;
    std::vector<Device> devices_;
};

}  // namespace

Nvml::Nvml() {
    // Never closed: the application may come to use the same library, which does not expect to be unloaded.
    void* const library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) {
        throw std::runtime_error(fmt::format(
            "cannot load NVML ({}); it comes with the driver, and a container needs \"utility\" in "
            "NVIDIA_DRIVER_CAPABILITIES",
            ::dlerror()));
    }
    api_ = std::make_unique<Api>(Api{library});
    if (const nvmlReturn_t result = api_->nvmlInit_v2(); result != NVML_SUCCESS) {
        throw std::runtime_error(fmt::format("NVML does not start (error {}); see whether nvidia-smi works",
                                             static_cast<int>(result)));
    }
}

// NVML counts its users, so this leaves the application's own use alone.
Nvml::~Nvml() {
    api_->nvmlShutdown();
}

std::vector<Device> Nvml::devices() const {
    return Reader(*api_, true).read();
}

std::vector<Device> Nvml::identities() const {
    return Reader(*api_, false).read();
}

}  // namespace deft
