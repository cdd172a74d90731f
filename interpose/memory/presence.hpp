// What a process that parks tells those who share its devices. None of these throws or makes a CUDA call.
#pragma once

#include <cstdint>

#include "interpose/driver/cuda.hpp"

namespace deft::memory {

/// Before its memory leaves the devices, so that what it has requested is kept from then on.
void note_leaving();

/// It needs that much to come back. Once it is parked on all its devices, it lends those that it holds
/// exclusively.
void note_parked(CUdevice device, std::uint64_t needed);

/// Before memory comes back. It ends any lending. False, with a warning, if a borrower is still there.
bool take_devices_back();

/// If it cannot come back after all. One that was parked is so again, as it is after note_parked().
void note_staying_away();

void note_resident();

}  // namespace deft::memory
