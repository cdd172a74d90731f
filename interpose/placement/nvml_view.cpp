#include "interpose/placement/nvml_view.hpp"

#include <dlfcn.h>
#include <link.h>
#include <nvml.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>

#include "interpose/driver/loader.hpp"
#include "interpose/placement/start.hpp"
#include "placement/environment.hpp"
#include "support/log.hpp"
#include "support/nvml.hpp"

namespace deft::placement {
namespace {

// Set before their stand-ins are handed out. Relaxed: they point to code, which nobody writes.
constinit std::atomic<void*> real_count{nullptr};
constinit std::atomic<void*> real_handle{nullptr};

Dl_info object_at(const void* address) {
    Dl_info info{};
    return ::dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info
                                                                      : Dl_info{"", nullptr, "", nullptr};
}

/// ctypes is a module of its own, or else built into the interpreter.
bool is_python(const void* caller) {
    const Dl_info object = object_at(caller);
    const void* const interpreter = loader::find_quietly(RTLD_DEFAULT, "Py_IsInitialized");
    return std::strstr(object.dli_fname, "/_ctypes.") != nullptr ||
           (interpreter != nullptr && object_at(interpreter).dli_fbase == object.dli_fbase);
}

/// Not the driver's library, which NVML loads too.
bool has_cuda_runtime() {
    return ::dl_iterate_phdr(
               [](dl_phdr_info* object, std::size_t, void*) -> int {
                   return std::strstr(object->dlpi_name, "libcudart") != nullptr ||
                          std::strstr(object->dlpi_name, "libc10_cuda") != nullptr;
               },
               nullptr) != 0;
}

std::uint32_t devices_shown() {
    const Started* const start = started();
    return start != nullptr ? static_cast<std::uint32_t>(start->picked.size()) : devices_to_pick();
}

/// Before the pick, the first candidates stand for it.
policy::Selection chosen_among(const std::vector<Device>& devices, std::uint32_t count) {
    policy::Selection chosen;
    if (const Started* const start = started()) {
        for (const DeviceKey key : start->picked) {
            const auto found = std::find_if(devices.begin(), devices.end(),
                                            [key](const Device& device) { return device.key() == key; });
            if (found != devices.end()) {
                chosen.push_back(static_cast<std::size_t>(found - devices.begin()));
            }
        }
    } else {
        chosen = policy::visible_devices(devices, restriction());
        chosen.resize(std::min<std::size_t>(chosen.size(), count));
    }
    return chosen;
}

std::optional<policy::Renumbering> numbering() {
    try {
        const std::uint32_t count = has_cuda_runtime() ? devices_shown() : 0;
        if (count == 0) {
            return std::nullopt;
        }
        const std::vector<Device> devices = Nvml().identities();
        return policy::renumber(devices, visible_list(), chosen_among(devices, count));
    } catch (const std::exception&) {
        return std::nullopt;  // cuInit meets the same fault, and reports it.
    }
}

nvmlReturn_t count_devices(unsigned* count) {
    const nvmlReturn_t result =
        reinterpret_cast<decltype(&nvmlDeviceGetCount_v2)>(real_count.load(std::memory_order_relaxed))(count);
    const auto view = result == NVML_SUCCESS ? numbering() : std::nullopt;
    if (!view) {
        return result;
    }
    if (view->exact) {
        *count = static_cast<unsigned>(view->gpus.size());
        return NVML_SUCCESS;
    }
    // On an error PyTorch asks CUDA, which is right; but before CUDA has started, that would start it.
    if (started() != nullptr) {
        return NVML_ERROR_NOT_SUPPORTED;
    }
    static constinit WarnOnce warn_once;
    warn_once(
        "until CUDA starts, this program counts more devices than DEFT_GPU will give it; list "
        "CUDA_VISIBLE_DEVICES in ascending order, or use deft run");
    return result;
}

nvmlReturn_t find_device(unsigned index, nvmlDevice_t* device) {
    const auto view = numbering();
    return reinterpret_cast<decltype(&nvmlDeviceGetHandleByIndex_v2)>(real_handle.load(
        std::memory_order_relaxed))(view && index < view->gpus.size() ? view->gpus[index] : index, device);
}

/// NVML's own function, if the lookup should be given a stand-in for it.
void* worth_replacing(void* handle, const char* symbol, const void* caller) {
    try {
        if (handle == RTLD_DEFAULT || handle == RTLD_NEXT || !is_python(caller) || devices_shown() == 0) {
            return nullptr;
        }
    } catch (const std::exception&) {
        return nullptr;
    }
    void* const function = loader::find_quietly(handle, symbol);
    return std::strstr(object_at(function).dli_fname, "libnvidia-ml") != nullptr ? function : nullptr;
}

}  // namespace

void* nvml_stand_in(void* handle, const char* symbol, const void* caller) {
    const bool counts = std::strcmp(symbol, "nvmlDeviceGetCount_v2") == 0;
    const bool finds = std::strcmp(symbol, "nvmlDeviceGetHandleByIndex_v2") == 0;
    void* const function = counts || finds ? worth_replacing(handle, symbol, caller) : nullptr;
    if (function == nullptr) {
        return nullptr;
    }
    (counts ? real_count : real_handle).store(function, std::memory_order_relaxed);
    return counts ? reinterpret_cast<void*>(&count_devices) : reinterpret_cast<void*>(&find_device);
}

}  // namespace deft::placement
