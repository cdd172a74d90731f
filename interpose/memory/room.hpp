// Whether a device has room for this process, beside what is reserved for others and announced for restores.
#pragma once

#include <cstdint>
#include <memory>

#include "interpose/memory/cap.hpp"
#include "interpose/memory/shared_device.hpp"

namespace deft::memory {

/// Leave to allocate. It must live until the driver's call has returned.
struct Grant {
    SharedDevice::Move move;
    SharedCharge charge;  ///< Null if the allocation is refused.
};

/// Every allocation asks here. It is refused if it is over a cap or quota, or else for lack of room. Without
/// a source, the memory is the kind that goes back to the device when it is freed.
Grant ask_for(Device& device, std::uint64_t bytes, const std::shared_ptr<Source>& source = nullptr);

/// Managed memory needs no room, since the driver keeps on the host what does not fit.
Grant ask_for_managed(Device& device, std::uint64_t bytes);

/// After a pool has grown, which may be by more than was asked for.
bool leaves_what_is_reserved(Device& device);

// For whoever makes room after a refusal, or brings memory back. None throws.

/// The free memory that this process must leave to reservations when it has allocated `bytes` more. Memory
/// that comes back from the host is not more. Makes no CUDA call.
std::uint64_t kept_for_others_on(CUdevice device, std::uint64_t bytes = 0);

/// What its cap and quota still allow. No amount of room lets it allocate more.
std::uint64_t room_under_limits_on(CUdevice device);

}  // namespace deft::memory
