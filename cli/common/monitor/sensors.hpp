// What only the monitor asks of NVML.
#pragma once

#include <map>
#include <string>

#include "cli/common/monitor/usage.hpp"

namespace deft::cli {

class SensorReader {
public:
    /// The Nvml that gave the device must still exist.
    Sensors read(const Device& device);

private:
    std::map<std::string, unsigned long long> latest_sample_;  ///< For each GPU, on NVML's clock.
};

}  // namespace deft::cli
