// Keeps a process off a device that another holds exclusively, whether or not it asked for placement.
#pragma once

#include "interpose/driver/cuda.hpp"

namespace deft::placement {

/// Asked before a context is made. Says who has the device if it may not be.
bool may_use(CUdevice device);

}  // namespace deft::placement
