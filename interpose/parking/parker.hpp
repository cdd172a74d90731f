// DEFT_PARK_AFTER: an idle process hands its contexts back through the driver's checkpoint API.
#pragma once

#include "interpose/driver/cuda.hpp"

namespace deft::parking {

// Neither of these throws.

/// Call it right after cuInit, so that Deft learns of the exit just before the driver does.
void cuda_started();

void context_begins(CUdevice device);

}  // namespace deft::parking
