// How much device memory a process holds, from what NVML shows. Too little would lose its state at a restore,
// while too much only makes it wait, so a doubt is settled upwards.
#pragma once

#include <cstdint>

#include "support/device.hpp"

namespace deft::parking {

std::optional<std::uint64_t> listed_for(const Device& device, std::uint32_t pid);

/// Its own figure, or else all that is in use: in a container NVML may list no PIDs, or the host's.
std::uint64_t most_held(const Device& device, std::uint32_t pid);

constexpr std::uint64_t with_margin(std::uint64_t bytes) {
    return bytes + bytes / 50 + 64 * mebibyte;
}

/// What the checkpoint seems to have freed on the device.
std::uint64_t given_up(const Device& before, const Device& after, std::uint32_t pid);

/// From the device before and after the checkpoint, for which the process's host memory grew by `saved`, and
/// it gave up `elsewhere` on its other devices.
std::uint64_t room_to_restore(const Device& before, const Device& after, std::uint32_t pid,
                              std::uint64_t saved, std::uint64_t elsewhere = 0);

}  // namespace deft::parking
