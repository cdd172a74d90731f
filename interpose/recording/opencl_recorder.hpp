#pragma once

#include "interpose/opencl/observer.hpp"

namespace deft::recording {

/// Keeps a recording of this process's OpenCL calls, from its first enqueue on. Never destroyed.
opencl::Observer& opencl_recorder();

}  // namespace deft::recording
