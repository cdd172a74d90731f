// NVIDIA's management library, loaded at run time. It does not start CUDA, so a process may fork after it.
#pragma once

#include <memory>
#include <vector>

#include "support/device.hpp"

namespace deft {

class Nvml {
public:
    /// Throws std::runtime_error if the library is missing or does not start.
    Nvml();
    ~Nvml();
    Nvml(const Nvml&) = delete;
    Nvml& operator=(const Nvml&) = delete;

    /// The GPUs that this process may open, in PCI order, with MIG instances in place of their GPU.
    [[nodiscard]] std::vector<Device> devices() const;

    /// The same without their memory, load and processes, which take longer to read.
    [[nodiscard]] std::vector<Device> identities() const;

    struct Api;

private:
    std::unique_ptr<Api> api_;
};

}  // namespace deft
