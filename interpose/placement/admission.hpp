// Keeps a process off a device that another holds exclusively, whether or not it asked for placement.
#pragma once

#include <cstdint>
#include <optional>

#include "interpose/driver/cuda.hpp"

namespace deft::placement {

/// Asked before a context is made on the device. It logs who holds the device if the answer is no, and warns
/// if the device lies outside the reservation that this process inherited.
bool may_use(CUdevice device);

/// The PID of a process that has borrowed a device which this one holds exclusively. Makes no CUDA call.
std::optional<std::uint32_t> borrower_of_own_devices();

}  // namespace deft::placement
