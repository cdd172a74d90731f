#define NVML_NO_UNVERSIONED_FUNC_DEFS  // Declares the _v2 process lists.
#include "support/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>

#include "support/file.hpp"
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
    DEFT_NVML(nvmlDeviceGetUtilizationRates);
    DEFT_NVML(nvmlDeviceGetMemoryInfo_v2);
    DEFT_NVML(nvmlDeviceGetMemoryInfo);
    // Not _v3: the first R535 drivers write larger elements through it than nvml.h declares.
    DEFT_NVML(nvmlDeviceGetComputeRunningProcesses_v2);
    DEFT_NVML(nvmlDeviceGetMPSComputeRunningProcesses_v2);
    DEFT_NVML(nvmlDeviceGetGraphicsRunningProcesses_v2);
    DEFT_NVML(nvmlInit_v2);
    DEFT_NVML(nvmlShutdown);
#undef DEFT_NVML
};

namespace {

using TextBuffer = std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1>;

template <typename Query>
std::string text_of(Query query, nvmlDevice_t handle) {
    TextBuffer text{};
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
    std::vector<nvmlProcessInfo_v2_t> found;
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

/// As CUDA decides it: by the control daemon's socket. The server itself starts only with its first client.
bool mps_in_use() {
    const char* const folder = std::getenv("CUDA_MPS_PIPE_DIRECTORY");  // NOLINT(concurrency-mt-unsafe)
    return ::access(fmt::format("{}/control", folder != nullptr ? folder : "/tmp/nvidia-mps").c_str(),
                    F_OK) == 0;
}

/// The server outlives its clients, and has only a little memory of its own. One that is listed with more is
/// being charged for its clients, and stands for them.
bool is_bare_mps_server(const DeviceProcess& process) {
    constexpr std::uint64_t most_of_its_own = 256 * mebibyte;
    return process.memory.value_or(0) <= most_of_its_own &&
           read_file_or_empty(fmt::format("/proc/{}/comm", process.pid)) == "nvidia-cuda-mps\n";
}

std::optional<DeviceMemory> host_memory() {
    const std::string text = read_file_or_empty("/proc/meminfo");
    const auto bytes_of = [&](std::string_view label) -> std::uint64_t {
        const std::size_t at = text.find(label);
        return at != std::string::npos ? std::strtoull(&text[at + label.size()], nullptr, 10) * 1024 : 0;
    };
    const DeviceMemory memory{bytes_of("MemTotal:"), bytes_of("MemAvailable:"), std::nullopt};
    return memory.total != 0 ? std::optional(memory) : std::nullopt;
}

/// For a process that is on the device, and is not one of its users.
void leave_out_memory(const DeviceProcess& process, Device& device) {
    if (device.memory && device.memory->allocated) {
        *device.memory->allocated -= std::min(*device.memory->allocated, process.memory.value_or(0));
    }
}

class Reader {
public:
    Reader(const Nvml::Api& api, bool with_use) : api_(api), with_use_(with_use) {}

    Inventory read() {
        unsigned count = 0;
        if (const nvmlReturn_t result = api_.nvmlDeviceGetCount_v2(&count); result != NVML_SUCCESS) {
            throw std::runtime_error(
                fmt::format("NVML cannot count the GPUs (error {})", static_cast<int>(result)));
        }
        std::uint32_t ordinal = 0;
        for (unsigned index = 0; index < count; ++index) {
            nvmlDevice_t handle{};
            const nvmlReturn_t result = api_.nvmlDeviceGetHandleByIndex_v2(index, &handle);
            if (result == NVML_SUCCESS) {
                add_gpu(handle, index, ordinal++);
            } else if (result != NVML_ERROR_NO_PERMISSION) {  // Which is how a cgroup hides a GPU.
                note_failure(fmt::format("GPU {}", index), result);
            }
        }
        if (!failures_.empty()) {
            failures_ += "; see what nvidia-smi and dmesg say";
            if (devices_.empty()) {
                throw std::runtime_error(failures_);
            }
        }
        return {std::move(devices_), std::move(failures_)};
    }

private:
    void note_failure(const std::string& label, nvmlReturn_t result) {
        failures_ +=
            fmt::format("{}{} {} (NVML error {})", failures_.empty() ? "" : ", ", label,
                        result == NVML_ERROR_GPU_IS_LOST ? "has fallen off the bus" : "does not answer",
                        static_cast<int>(result));
    }

    void add_gpu(nvmlDevice_t handle, std::uint32_t index, std::uint32_t ordinal) {
        TextBuffer uuid{};
        if (const nvmlReturn_t result =
                api_.nvmlDeviceGetUUID(handle, uuid.data(), unsigned{uuid.size() - 1});
            result != NVML_SUCCESS) {
            note_failure(fmt::format("GPU {}", index), result);
            return;
        }
        Device gpu;
        gpu.uuid = gpu.gpu_uuid = uuid.data();
        gpu.name = gpu.gpu_name = text_of(api_.nvmlDeviceGetName, handle);
        gpu.gpu_index = index;
        gpu.gpu_ordinal = ordinal;
        nvmlComputeMode_t mode = NVML_COMPUTEMODE_DEFAULT;
        api_.nvmlDeviceGetComputeMode(handle, &mode);
        gpu.usable = mode != NVML_COMPUTEMODE_PROHIBITED;

        unsigned current = 0;
        unsigned pending = 0;
        if (api_.nvmlDeviceGetMigMode(handle, &current, &pending) == NVML_SUCCESS &&
            current == NVML_DEVICE_MIG_ENABLE) {
            if (add_instances(handle, gpu)) {
                return;
            }
            gpu.usable = false;
        }
        gpu.single_process = mode == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS && !mps_in_use();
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
            device.processes = compute_processes(handle);
            read_memory(handle, device);
            if (nvmlUtilization_t rates{};
                api_.nvmlDeviceGetUtilizationRates(handle, &rates) == NVML_SUCCESS) {
                device.utilization = rates.gpu;
            }
            leave_out_desktop(handle, device);
            leave_out_mps_server(device);
        }
        devices_.push_back(std::move(device));
    }

    /// The clients of MPS have a list of their own, and may be in both.
    std::optional<std::vector<DeviceProcess>> compute_processes(nvmlDevice_t handle) const {
        auto processes = processes_of(api_.nvmlDeviceGetComputeRunningProcesses_v2, handle);
        const auto clients = processes_of(api_.nvmlDeviceGetMPSComputeRunningProcesses_v2, handle);
        if (processes && clients) {
            for (const DeviceProcess& client : *clients) {
                if (std::ranges::count(*processes, client.pid, &DeviceProcess::pid) == 0) {
                    processes->push_back(client);
                }
            }
        }
        return processes;
    }

    /// This query also shows a GPU that has failed since NVML noted its handle and UUID. Such a GPU would
    /// otherwise look unused, and attract every new process.
    void read_memory(nvmlDevice_t handle, Device& device) {
        nvmlMemory_v2_t memory{};
        memory.version = nvmlMemory_v2;
        if (api_.nvmlDeviceGetMemoryInfo_v2(handle, &memory) == NVML_SUCCESS) {
            device.memory = {memory.total, memory.free, memory.used};
            return;
        }
        nvmlMemory_t old{};
        switch (const nvmlReturn_t result = api_.nvmlDeviceGetMemoryInfo(handle, &old)) {
            case NVML_SUCCESS:  // Its "used" includes the driver's own share.
                device.memory = {old.total, old.free, std::nullopt};
                break;
            case NVML_ERROR_NOT_SUPPORTED:  // An integrated GPU, such as the GB10.
                device.host_memory = host_memory();
                break;
            case NVML_ERROR_NO_PERMISSION:
            case NVML_ERROR_FUNCTION_NOT_FOUND:
                break;
            default:
                note_failure(device.label(), result);
                device.usable = false;
        }
    }

    void leave_out_desktop(nvmlDevice_t handle, Device& device) const {
        if (const auto drawing = processes_of(api_.nvmlDeviceGetGraphicsRunningProcesses_v2, handle)) {
            for (const DeviceProcess& process : *drawing) {
                leave_out_memory(process, device);
            }
        }
    }

    /// Unless the server takes the device's only place, and this process would not be its client.
    static void leave_out_mps_server(Device& device) {
        if (device.processes && !device.single_process) {
            const auto server = std::ranges::find_if(*device.processes, is_bare_mps_server);
            if (server != device.processes->end()) {
                leave_out_memory(*server, device);
                device.processes->erase(server);
            }
        }
    }

    const Nvml::Api& api_;
    bool with_use_;
    std::vector<Device> devices_;
    std::string failures_;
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

Inventory Nvml::inventory() const {
    return Reader(*api_, true).read();
}

std::vector<Device> Nvml::identities() const {
    return Reader(*api_, false).read().devices;
}

}  // namespace deft
