// What the scheduler must hear of, other than submissions. None of these throws.
#pragma once

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {

/// The application has seen some work finish.
void check_for_completion();

/// Makes the application's wait for a stream. Its answer spares Deft a question of its own.
CUresult wait_for_stream(CUstream handle, CUresult (*wait)(CUstream), CUstream argument);

void capture_begins(CUstream origin);
void capture_ended(CUstream origin);

/// Comes before the driver's call, while the handle is still good.
void stream_ends(CUstream stream);
void context_begins(CUcontext context, bool independent);

/// Each makes the call. The last release destroys the primary context, and a green context holds a reference.
CUresult destroy_context(CUcontext context, const DriverCall& destroy);
CUresult reset_primary_context(CUdevice device, const DriverCall& reset);
CUresult retain_primary_context(CUdevice device, const DriverCall& retain);
CUresult release_primary_context(CUdevice device, const DriverCall& release);
CUresult destroy_green_context(CUgreenCtx green, const DriverCall& destroy);

}  // namespace deft::scheduling
