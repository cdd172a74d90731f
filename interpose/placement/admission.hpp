// Keeps a process off a device that another holds exclusively, whether or not it asked for placement.
#pragma once

#include "interpose/driver/cuda.hpp"

namespace deft::placement {

/// Asked before a context is made on the device. It logs who holds the device if the answer is no, and warns
/// if the device lies outside the reservation that this process inherited.
bool may_use(CUdevice device);

}  // namespace deft::placement
