// The stream captures that are open in this process.
#pragma once

#include <atomic>
#include <cstddef>

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {

/// While there is one, Deft asks no stream whether it has finished.
inline constinit std::atomic<std::size_t> open_captures{0};

/// Call before the capture begins on `origin`.
void add_capture(CUstream origin);

/// Each does nothing if there is no such capture.
void drop_capture(CUstream origin);
void drop_captures_in(CUcontext context);

}  // namespace deft::scheduling
