// A member's swapping as tools see it, in plain values.
#pragma once

#include <cstdint>
#include <string>

#include "shm/table/statistics.hpp"
#include "support/device.hpp"

namespace deft::shm {

/// In bytes. It leaves out the context, small allocations and pools, which are always on the device.
struct SwapInfo {
    std::uint64_t resident = 0;
    std::uint64_t swapped = 0;
    std::uint64_t anchored = 0;  ///< The part of `resident` that cannot move.
    Anchor anchor = Anchor::none;
    std::uint32_t evictions = 0;
    std::uint64_t moved = 0;  ///< To the host, in all.
    // Whom it last made room for, if anyone.
    std::uint32_t for_pid = 0;  ///< In that process's own PID namespace.
    std::string for_name;
};

inline SwapInfo swap_info(const Statistics& statistics) {
    constexpr auto relaxed = std::memory_order_relaxed;  // They are only shown.
    const SwapStatistics& shown = statistics.swap;
    const std::uint32_t anchor = shown.anchor.load(relaxed);
    SwapInfo info;
    info.anchored = shown.anchored_mib.load(relaxed) * mebibyte;
    info.resident = shown.resident_mib.load(relaxed) * mebibyte;
    info.swapped = shown.swapped_mib.load(relaxed) * mebibyte;
    info.anchor =
        anchor <= static_cast<std::uint32_t>(Anchor::bypass) ? static_cast<Anchor>(anchor) : Anchor::none;
    info.evictions = shown.evictions.load(relaxed);
    info.moved = shown.moved_mib.load(relaxed) * mebibyte;
    info.for_pid = shown.for_pid.load(relaxed);
    info.for_name = shown.for_name.load();
    return info;
}

}  // namespace deft::shm
