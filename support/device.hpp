// A GPU or MIG instance as NVML describes it. Whatever NVML would not tell is empty.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/hash.hpp"

namespace deft {

inline constexpr std::uint64_t mebibyte = 1U << 20U;

/// A device's identity in one word.
using DeviceKey = std::uint64_t;

/// What follows "GPU-" or "MIG-": CUDA gives a UUID without saying which it is.
constexpr std::string_view uuid_digits(std::string_view uuid) {
    return uuid.substr(uuid.find('-') + 1);
}

constexpr DeviceKey key_of(std::string_view uuid) {
    return stable_hash(uuid_digits(uuid));
}

struct MigInstance {
    std::uint32_t index = 0;
    std::optional<std::uint32_t> gpu_instance;  ///< Compute instances of one GPU instance share its memory.
    std::optional<std::uint32_t> compute_instance;
};

struct DeviceProcess {
    std::uint32_t pid = 0;
    std::optional<std::uint64_t> memory;
};

struct DeviceMemory {
    std::uint64_t total = 0;
    std::uint64_t free = 0;
    std::optional<std::uint64_t> allocated;  ///< Without that of the driver, a desktop or an MPS server.
};

struct Device {
    std::string uuid;
    std::string name;
    std::string gpu_uuid;           ///< Its own, or that of the GPU which it is part of.
    std::uint32_t gpu_index = 0;    ///< NVML's.
    std::uint32_t gpu_ordinal = 0;  ///< CUDA's in PCI order, which skips the GPUs that may not be opened.
    std::string gpu_name;
    std::optional<MigInstance> mig;
    /// False if the GPU has failed, if compute is prohibited, or if MIG is on and has no instance to offer.
    bool usable = true;
    /// The driver admits one process at a time: the compute mode is exclusive-process, and MPS is not in use.
    bool single_process = false;

    std::optional<DeviceMemory> memory;
    std::optional<DeviceMemory> host_memory;   ///< Only for an integrated GPU, which has no `memory`.
    std::optional<std::uint32_t> utilization;  ///< Percent.
    std::optional<std::vector<DeviceProcess>> processes;  ///< Without those of other PID namespaces.

    [[nodiscard]] DeviceKey key() const { return key_of(uuid); }

    /// The memory that the device's allocations come from.
    [[nodiscard]] const std::optional<DeviceMemory>& capacity() const {
        return memory ? memory : host_memory;
    }

    [[nodiscard]] bool shares_memory_with(const Device& other) const {
        return uuid == other.uuid || (gpu_uuid == other.gpu_uuid && mig && other.mig && mig->gpu_instance &&
                                      mig->gpu_instance == other.mig->gpu_instance);
    }

    /// "GPU 1", or "MIG 1:3" for the instance that nvidia-smi lists as device 3 of GPU 1.
    [[nodiscard]] std::string label() const {
        const std::string gpu = std::to_string(gpu_index);
        return mig ? "MIG " + gpu + ":" + std::to_string(mig->index) : "GPU " + gpu;
    }
};

}  // namespace deft
