#include "interpose/parking/footprint.hpp"

#include <algorithm>

namespace deft::parking {
namespace {

constexpr std::uint64_t least_context = 64 * mebibyte;

DeviceMemory memory_of(const Device& device) {
    return device.memory.value_or(DeviceMemory{});
}

std::uint64_t in_use(const Device& device) {
    const DeviceMemory memory = memory_of(device);
    return memory.total - std::min(memory.free, memory.total);
}

std::uint64_t freed_on(const Device& before, const Device& after) {
    const std::uint64_t free = memory_of(after).free;
    return free - std::min(free, memory_of(before).free);
}

std::optional<std::uint64_t> own_figure(const Device& before, const Device& after, std::uint32_t pid) {
    // A PID that is still listed was another namespace's.
    return listed_for(after, pid) ? std::nullopt : listed_for(before, pid);
}

}  // namespace

std::optional<std::uint64_t> listed_for(const Device& device, std::uint32_t pid) {
    for (const DeviceProcess& process : device.processes.value_or(std::vector<DeviceProcess>{})) {
        if (process.pid == pid) {
            return process.memory;
        }
    }
    return std::nullopt;
}

std::uint64_t most_held(const Device& device, std::uint32_t pid) {
    return listed_for(device, pid).value_or(in_use(device));
}

std::uint64_t given_up(const Device& before, const Device& after, std::uint32_t pid) {
    return own_figure(before, after, pid).value_or(freed_on(before, after));
}

std::uint64_t room_to_restore(const Device& before, const Device& after, std::uint32_t pid,
                              std::uint64_t saved, std::uint64_t elsewhere) {
    std::uint64_t freed = freed_on(before, after);
    if (saved >= least_context) {  // What neighbours freed at the same moment would make it wait needlessly.
        freed = std::min(freed, saved + saved / 8 + 4 * least_context);
    }
    const std::uint64_t saved_here = saved - std::min(saved, elsewhere);
    const std::uint64_t held =
        own_figure(before, after, pid).value_or(std::min(std::max(freed, saved_here), in_use(before)));
    // The margin must not ask for more than the process left behind, or one that filled the GPU never fits.
    return std::min(with_margin(held), std::max(held, memory_of(after).free));
}

}  // namespace deft::parking
