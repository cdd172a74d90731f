// The side of a process that needs room. It need not have DEFT_SWAP itself. Unless a neighbour has, or is
// about to wake, none of this does more than look at the table.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "interpose/driver/cuda.hpp"

namespace deft::swapping {

/// The longest that a call waits for room.
inline constexpr std::chrono::seconds longest_asking{30};

/// The device memory that a call takes.
struct Need {
    std::uint64_t bytes = 0;           ///< 0 if unknown.
    std::optional<CUdevice> device{};  ///< Empty for that of the thread's context.
    bool on_host = false;
};

/// Waits while the allocation would take room that another member has announced for itself. An error is the
/// call's result.
CUresult respect_announcements(const Need& need);

/// For a call that has run out of memory. Has others make room, and makes it again, while that may help.
CUresult retry_with_room(const Need& need, const DriverCall& call);

/// For a process that cannot call the driver. Returns once one victim has answered, or false if there is
/// none.
bool ask_for_room(CUdevice device, std::uint64_t needed, std::uint64_t free);

/// cuMemGetInfo, with all that could be freed for this process counted as free.
CUresult get_info(PFN_cuMemGetInfo_v3020 real, std::size_t* free, std::size_t* total);

}  // namespace deft::swapping
