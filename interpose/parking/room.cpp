#include "interpose/parking/room.hpp"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/memory/presence.hpp"
#include "interpose/parking/footprint.hpp"
#include "interpose/parking/host_memory.hpp"
#include "interpose/parking/nvidia_smi.hpp"
#include "shm/file/clock.hpp"

namespace deft::parking {
namespace {

std::uint32_t own_pid() {
    return static_cast<std::uint32_t>(::getpid());
}

const Device& find(const std::vector<Device>& devices, DeviceKey key) {
    const auto found = std::ranges::find(devices, key, &Device::key);
    if (found == devices.end() || !found->memory) {
        throw std::runtime_error("nvidia-smi does not show the free memory of its device, as under MIG");
    }
    return *found;
}

}  // namespace

bool Room::check_before_parking(const std::vector<CUdevice>& devices) {
    const std::vector<Device> shown = look_at_memory_and_processes(nvidia_smi_);
    std::uint64_t to_save = 0;
    needs_.clear();
    for (const CUdevice device : devices) {
        const TableSlot slot(device);
        const Device& before = find(shown, key_of(driver::uuid_of(device)));
        if (driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) {
            throw std::runtime_error("the driver makes no checkpoints under MPS");
        }
        if (driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) != CU_COMPUTEMODE_DEFAULT) {
            throw std::runtime_error(
                "in an exclusive compute mode, another process could take its GPU for good");
        }
        needs_.push_back({slot, before, most_held(before, own_pid())});
        to_save += needs_.back().bytes;
    }
    const auto holds_memory = [](const Device& device) { return listed_for(device, own_pid()).has_value(); };
    if (std::cmp_greater(std::ranges::count_if(shown, holds_memory), devices.size())) {
        throw std::runtime_error("it has memory on a GPU where it made no context");
    }
    const std::uint64_t on_host = free_host_memory();
    const bool fits = with_margin(to_save) <= on_host;
    if (!fits) {
        warn_of_host_("not parking for now: that may take {} MiB of host memory, and {} MiB are available",
                      with_margin(to_save) / mebibyte, on_host / mebibyte);
    }
    return fits;
}

void Room::measure_need(std::uint64_t saved) {
    try {
        const std::vector<Device> shown = look_at_memory_and_processes(nvidia_smi_);
        std::uint64_t in_all = 0;
        for (const Need& need : needs_) {
            in_all += given_up(need.before, find(shown, need.before.key()), own_pid());
        }
        for (Need& need : needs_) {
            const Device& after = find(shown, need.before.key());
            const std::uint64_t elsewhere = in_all - given_up(need.before, after, own_pid());
            need.bytes = room_to_restore(need.before, after, own_pid(), saved, elsewhere);
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the bounds from before stand.
    }
    for (const Need& need : needs_) {
        need.slot.mark_parked(need.bytes);
        log(LogLevel::info, "parked; {} MiB on GPU {} are needed to go on", need.bytes / mebibyte,
            need.before.gpu_index);
    }
}

std::optional<std::uint64_t> Room::free_memory(const Device& device) const {
    if (const auto free = nvml_.free_memory(device.uuid)) {
        return free;
    }
    try {
        return find(look_at_memory(nvidia_smi_), device.key()).memory.value_or(DeviceMemory{}).free;
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

bool Room::may_guess(Guess guess) {
    using namespace std::chrono_literals;
    if (guess == Guess::as_last_resort) {
        // The failure may pass. That is worth a longer wait if the GPU was full when last seen.
        unknown_since_ = unknown_since_.value_or(shm::now());
        return shm::now() - *unknown_since_ >= (found_gpu_full_ ? 60s : 1s);
    }
    return guess == Guess::at_once;
}

bool Room::claim(const Need& need, Guess guess) {
    // The others' claims first: one that ends before the memory is read then shows in that figure.
    const std::uint64_t claimed = need.slot.claim_room();
    const std::uint64_t reserved = need.slot.reserved_for_others();
    std::optional<std::uint64_t> free = free_memory(need.before);
    // Bounded, since others may take the room as fast as it is made.
    for (int asks = 0;
         asks < 8 && free && claimed == 0 && need.slot.ask_for_room(need.bytes + reserved, *free); ++asks) {
        free = free_memory(need.before);
    }
    if (!free) {
        const bool guesses = may_guess(guess) && claimed == 0;
        if (guesses) {
            log(LogLevel::warn,
                "neither NVML nor nvidia-smi tells whether GPU {} has room, so this parked process is "
                "restored "
                "unchecked; run nvidia-smi to see why",
                need.before.gpu_index);
        }
        return guesses;
    }
    const std::uint64_t available = *free - std::min(*free, claimed + reserved);
    if (available >= need.bytes) {
        return true;
    }
    unknown_since_.reset();
    if (!std::exchange(found_gpu_full_, true)) {
        log(LogLevel::warn,
            "this parked process is waiting to go on: it needs {} MiB on GPU {}, and {} MiB are free; `deft "
            "gpus` "
            "shows who has the rest",
            need.bytes / mebibyte, need.before.gpu_index, available / mebibyte);
    }
    return false;
}

bool Room::claim(Guess guess) {
    const bool has_room = memory::take_devices_back() &&
                          std::ranges::all_of(needs_, [&](const Need& need) { return claim(need, guess); });
    if (!has_room) {
        withdraw_claim();
    }
    return has_room;
}

void Room::withdraw_claim() {
    for (const Need& need : needs_) {
        need.slot.mark_parked(need.bytes);
    }
}

void Room::mark_restored() {
    for (const Need& need : needs_) {
        need.slot.mark_resident();
    }
    unknown_since_.reset();
    log(std::exchange(found_gpu_full_, false) ? LogLevel::warn : LogLevel::info, "restored");
}

}  // namespace deft::parking
