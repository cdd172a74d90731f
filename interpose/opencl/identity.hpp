#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "interpose/opencl/api.hpp"

namespace deft::opencl {

/// A whole device. A sub-device has its parent's.
struct Identity {
    cl_device_id device = nullptr;
    int number = 0;  ///< Its place in its platform.
    std::string model;
    std::string uuid;  ///< As CUDA gives it. For a device without one, it is made from the above.
    bool has_uuid = false;
};

Identity identify(cl_device_id device);

/// Empty unless Deft schedules the device and counts its memory. It fixes the options.
std::optional<Identity> identify_if_managed(cl_device_id device);

}  // namespace deft::opencl
