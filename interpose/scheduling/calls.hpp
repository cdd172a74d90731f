// What the scheduler must hear of, other than submissions. None of these throws.
#pragma once

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {

/// The application has seen some work finish.
void check_for_completion();

void capture_begins();
void capture_ended();

/// Each `_ends` comes before the driver's call, while the handle is still good.
void stream_ends(CUstream stream);
void context_begins(CUcontext context, bool primary);
void context_ends(CUcontext context);
void primary_context_ends(CUdevice device);

/// Makes the driver's call, which destroys the context if this was its last reference.
CUresult release_primary_context(CUdevice device, CUresult (*release)(CUdevice));

}  // namespace deft::scheduling
