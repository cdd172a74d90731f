// The GPUs that this process has joined. There are none until it has a CUDA context, and none are shown once
// Deft passes calls through.
#pragma once

#include <span>

#include "interpose/scheduling/gpu.hpp"

namespace deft::scheduling {

/// Joins the context's GPU if need be. Null if this context is not scheduled.
Context* adopt(CUcontext handle);

/// Null if the process cannot join. Not once Deft passes calls through.
Gpu* find_or_join(CUdevice device);

/// Lock-free.
std::span<Gpu* const> gpus();

/// Null if the process has not joined that GPU.
Gpu* find_gpu(CUdevice device);

}  // namespace deft::scheduling
