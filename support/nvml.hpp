// NVIDIA's management library, loaded at run time. It does not start CUDA, so a process may fork after it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/device.hpp"

namespace deft {

struct Inventory {
    /// The GPUs that this process may open, in PCI order, with MIG instances in place of their GPU.
    std::vector<Device> devices;
    /// Names the GPUs that have failed, or is empty. They are unusable, or missing from `devices`.
    std::string failures;
};

/// One session. It can go bad, as when the driver is reloaded, and only a new one works then.
class Nvml {
public:
    /// Throws std::runtime_error if the library is missing or does not start.
    Nvml();
    ~Nvml();
    Nvml(const Nvml&) = delete;
    Nvml& operator=(const Nvml&) = delete;

    /// Throws std::runtime_error if NVML answers for no GPU at all.
    [[nodiscard]] Inventory inventory() const;

    /// The devices without their memory, load and processes, which take longer to read.
    [[nodiscard]] std::vector<Device> identities() const;

    struct Api;

private:
    std::unique_ptr<Api> api_;
};

}  // namespace deft
