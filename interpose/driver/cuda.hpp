// CUDA's headers, with every version of every entry point declared and no name redefined by a macro.
#pragma once

#define __CUDA_API_VERSION_INTERNAL  // NOLINT: the name is NVIDIA's.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <functional>

namespace deft {

/// The application's own call, which may block.
using DriverCall = std::function<CUresult()>;

}  // namespace deft
