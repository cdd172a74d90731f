#include "interpose/parking/checkpoint.hpp"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/parking/footprint.hpp"
#include "interpose/parking/host_memory.hpp"
#include "interpose/parking/outside_view.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "shm/table/parked.hpp"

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

bool Checkpoint::prepare(const std::vector<scheduling::Gpu*>& gpus) {
    const std::vector<Device> devices = look_at_memory_and_processes(nvidia_smi_);
    std::uint64_t to_save = 0;
    places_.clear();
    for (scheduling::Gpu* gpu : gpus) {
        const Device& device = find(devices, key_of(driver::uuid_of(gpu->device())));
        if (driver::attribute_of(gpu->device(), CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) {
            throw std::runtime_error("the driver makes no checkpoints under MPS");
        }
        if (driver::attribute_of(gpu->device(), CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) != CU_COMPUTEMODE_DEFAULT) {
            throw std::runtime_error(
                "in an exclusive compute mode, another process could take its GPU for good");
        }
        places_.push_back({gpu, device});
        to_save += most_held(device, own_pid());
    }
    const auto holds_memory = [](const Device& device) { return listed_for(device, own_pid()).has_value(); };
    if (std::cmp_greater(std::ranges::count_if(devices, holds_memory), gpus.size())) {
        throw std::runtime_error("it has memory on a GPU where it made no context");
    }
    const std::uint64_t room = free_host_memory();
    const bool fits = with_margin(to_save) <= room;
    if (!fits && !std::exchange(warned_of_host_, true)) {
        log(LogLevel::warn,
            "not parking for now: that may take {} MiB of host memory, and {} MiB are available",
            with_margin(to_save) / mebibyte, room / mebibyte);
    }
    return fits;
}

Checkpoint::Outcome Checkpoint::make() {
    // The lock waits for work that Deft does not see, such as host functions, which may wait for a call.
    CUcheckpointLockArgs patience{};
    patience.timeoutMs = 250;
    if (const CUresult result = driver::process_lock(::getpid(), &patience); result != CUDA_SUCCESS) {
        const bool busy = result == CUDA_ERROR_NOT_READY || result == CUDA_ERROR_TIMEOUT;
        return {false, busy ? CUDA_SUCCESS : result};
    }
    const std::uint64_t resident_before = resident_host_memory();
    const bool needed_again = runtime::call_count().has_open_call();
    const CUresult result = needed_again ? CUDA_SUCCESS : driver::process_checkpoint(::getpid(), nullptr);
    checkpointed_ = !needed_again && result == CUDA_SUCCESS;
    if (checkpointed_) {
        measure(resident_before);
        return {true};
    }
    return {driver::process_unlock(::getpid(), nullptr) != CUDA_SUCCESS, result};
}

void Checkpoint::measure(std::uint64_t resident_before) {
    for (Place& place : places_) {
        place.needed = most_held(place.before, own_pid());
    }
    try {
        const std::uint64_t saved = std::max(resident_host_memory(), resident_before) - resident_before;
        const std::vector<Device> devices = look_at_memory_and_processes(nvidia_smi_);
        std::uint64_t in_all = 0;
        for (const Place& place : places_) {
            in_all += given_up(place.before, find(devices, place.before.key()), own_pid());
        }
        for (Place& place : places_) {
            const Device& after = find(devices, place.before.key());
            const std::uint64_t elsewhere = in_all - given_up(place.before, after, own_pid());
            place.needed = room_to_restore(place.before, after, own_pid(), saved, elsewhere);
            log(LogLevel::info, "parked; {} MiB on {} are needed to go on", place.needed / mebibyte,
                place.before.label());
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the bounds from before stand.
    }
    for (const Place& place : places_) {
        place.gpu->keeper().set_parked(place.needed);
    }
}

bool Checkpoint::has_room() {
    // The others' claims first: one that ends before NVML is read then shows in the free memory.
    std::vector<std::uint64_t> claimed;
    claimed.reserve(places_.size());
    for (const Place& place : places_) {
        claimed.push_back(shm::begin_restore(place.gpu->membership()));
    }
    try {
        const std::vector<Device> devices = look_at_memory(nvidia_smi_);
        for (std::size_t i = 0; i < places_.size(); ++i) {
            const Place& place = places_[i];
            const std::uint64_t free = find(devices, place.before.key()).memory.value_or(DeviceMemory{}).free;
            if (free < place.needed + claimed[i]) {
                throw std::runtime_error(fmt::format(
                    "it needs {} MiB on {}, and {} MiB are free; `deft gpus` shows who has the rest",
                    place.needed / mebibyte, place.before.label(),
                    (free - std::min(free, claimed[i])) / mebibyte));
            }
        }
        return true;
    } catch (const std::exception& lack) {
        for (const Place& place : places_) {
            place.gpu->keeper().set_parked(place.needed);
        }
        if (!std::exchange(waiting_, true)) {
            log(LogLevel::warn, "this parked process is waiting to go on: {}", lack.what());
        }
        return false;
    }
}

std::optional<CUresult> Checkpoint::try_restore() {
    if (failure_ != CUDA_SUCCESS) {
        return failure_;
    }
    // It must not simply be tried: R580 loses the process's state to a restore that runs out of memory.
    if (checkpointed_ && !has_room()) {
        return std::nullopt;
    }
    const CUresult result = restore();
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        return std::nullopt;  // Someone took the room meanwhile, which a later driver may survive.
    }
    if (result != CUDA_SUCCESS) {
        failure_ = result;
        log(LogLevel::error,
            "the driver cannot restore this parked process ({}), so its CUDA calls fail; restart it",
            driver::describe(result));
    } else {
        log(std::exchange(waiting_, false) ? LogLevel::warn : LogLevel::info, "restored");
    }
    return result;
}

CUresult Checkpoint::restore() {
    const CUresult result = checkpointed_ ? driver::process_restore(::getpid(), nullptr) : CUDA_SUCCESS;
    checkpointed_ = result != CUDA_SUCCESS;
    for (const Place& place : places_) {
        if (checkpointed_) {
            place.gpu->keeper().set_parked(place.needed);
        } else {
            place.gpu->keeper().set_parked(std::nullopt);
        }
    }
    return checkpointed_ ? result : driver::process_unlock(::getpid(), nullptr);
}

std::string checkpoint_refusal(CUresult result) {
    return result == CUDA_ERROR_NOT_FOUND
               ? "the driver is too old to make checkpoints; they need R570"
               : fmt::format("the driver refuses a checkpoint ({})", driver::describe(result));
}

}  // namespace deft::parking
