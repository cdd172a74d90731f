// Asks NVML for a GPU's free memory from a short-lived process, which runs this library as its program. NVML
// blocks inside a checkpointed process, and nvidia-smi may be gone or broken by the time that process has to
// wake.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>

#include "support/subprocess.hpp"

namespace deft::parking {

class NvmlProbe {
public:
    /// Opens the NVML that belongs to the loaded driver, and keeps it open for good. An upgrade of the
    /// driver's packages replaces that file with one which does not work until the next boot.
    NvmlProbe();

    /// Empty if the probe cannot run, fails or hangs. Call it with all signals blocked.
    [[nodiscard]] std::optional<std::uint64_t> free_memory(const std::string& uuid) const;

private:
    [[nodiscard]] bool holds_nvml() const;

    Program dynamic_loader_;
    std::string own_library_;
    int nvml_ = -1;
    struct stat nvml_file_ {};
};

}  // namespace deft::parking
