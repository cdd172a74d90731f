// The GPUs as nvidia-smi shows them. NVML itself is of no use: it blocks while its process is checkpointed.
#pragma once

#include <vector>

#include "support/device.hpp"
#include "support/subprocess.hpp"

namespace deft::parking {

/// Whole GPUs, with their UUID, index and memory. Throws std::runtime_error.
std::vector<Device> look_at_memory(const Program& nvidia_smi);

/// The same with their processes, which takes twice as long.
std::vector<Device> look_at_memory_and_processes(const Program& nvidia_smi);

}  // namespace deft::parking
