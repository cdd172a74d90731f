#include "interpose/swapping/asking.hpp"

#include <algorithm>
#include <stdexcept>

#include "interpose/driver/api.hpp"
#include "interpose/memory/room.hpp"
#include "interpose/parking/interruptible_sleep.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "interpose/swapping/devices.hpp"
#include "shm/table/room.hpp"
#include "shm/table/table_file.hpp"
#include "shm/table/watch.hpp"

namespace deft::swapping {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using When = policy::Eviction::When;

bool has_neighbour_that(std::uint64_t flags) {
    return std::ranges::any_of(scheduling::gpus(), [flags](const scheduling::Gpu* gpu) {
        return shm::any_other_is(gpu->member().membership(), flags);
    });
}

std::optional<CUdevice> device_of(const Need& need) {
    CUdevice device = 0;
    if (need.device || need.on_host || driver::context_device(&device) != CUDA_SUCCESS) {
        return need.device;
    }
    return device;
}

/// A process whose first context does not fit is no member yet. It joins only if there is someone to ask.
const scheduling::Gpu* gpu_with_victims(CUdevice device) {
    if (const scheduling::Gpu* const gpu = scheduling::find_gpu(device)) {
        return shm::any_other_is(gpu->member().membership(), shm::Status::swaps) ? gpu : nullptr;
    }
    try {
        const Options options = settings_so_far();
        const std::string path = options.dir + "/" + shm::table_file_name(driver::uuid_of(device));
        if (passing_through() || options.mode == Mode::off ||
            !shm::TableWatch(path).has_member_that_swaps()) {
            return nullptr;
        }
    } catch (const std::runtime_error&) {
        return nullptr;  // There is no table.
    }
    driver::resolve_all();
    return scheduling::find_or_join(device);
}

/// One call's wait for room.
class Asker {
public:
    explicit Asker(const scheduling::Gpu& gpu)
        : device_(gpu.device()), member_(gpu.member().membership()), wish_(member_) {}

    /// Returns CUDA_SUCCESS when the call may go on, with or without room.
    CUresult wait_for_announcers(std::uint64_t bytes) {
        while (is_spoken_for(bytes) && pause(5ms)) {
        }
        return refusal_;
    }

    CUresult retry(std::uint64_t bytes, const DriverCall& call) {
        // What a call takes beyond its known size is found by trial: up to 4 GiB on a large GPU.
        constexpr unsigned most_raises = 4;
        unsigned raises = 0;
        std::uint64_t own = bytes;
        for (bool was_served = false;;) {
            if (const CUresult refusal = wait_for_announcers(own); refusal != CUDA_SUCCESS) {
                return refusal;
            }
            // In this order, so that memory which a victim frees meanwhile counts twice, and is not missed.
            const shm::Tenants tenants = shm::read_tenants(member_);
            const std::optional<std::uint64_t> free = free_memory_on(device_);
            const std::uint64_t kept = memory::kept_for_others_on(device_, own);
            if (const CUresult result = call(); result != CUDA_ERROR_OUT_OF_MEMORY || gave_up_) {
                return result;
            }
            if (free ? *free >= own + kept : (was_served || own == 0)) {
                own = bytes + (unit_on(device_) << ++raises);
            }
            if (raises > most_raises || bytes > memory::room_under_limits_on(device_)) {
                return CUDA_ERROR_OUT_OF_MEMORY;
            }
            const std::uint64_t needed = own + kept;
            const std::uint64_t shortfall = free ? needed - std::min(needed, *free) : 1;
            const When when = shortfall != 0 ? ask(tenants, needed, shortfall) : When::later;
            if (when == When::impossible) {
                return CUDA_ERROR_OUT_OF_MEMORY;
            }
            was_served = when == When::now && victim_has_more_;
        }
    }

    /// Waits for the answer, or for a moment if the victim cannot be asked yet.
    When ask(const shm::Tenants& tenants, std::uint64_t needed, std::uint64_t shortfall) {
        const policy::Eviction eviction =
            policy::choose_victim(tenants.own, tenants.others, shortfall, tenants.now);
        if (eviction.when == When::now) {
            wish_.ask(eviction.victim, needed);
            while (pause(1ms) && wish_.awaits_answer()) {
            }
            victim_has_more_ = std::ranges::any_of(shm::read_tenants(member_).others, [&](const auto& other) {
                return other.id == eviction.victim && other.offer != 0;
            });
        } else if (eviction.when == When::later) {
            wish_.withdraw();
            pause(20ms);
        }
        return eviction.when;
    }

private:
    /// A call of unknown size is taken to need one unit.
    [[nodiscard]] bool is_spoken_for(std::uint64_t bytes) const {
        const std::uint64_t spoken_for = shm::read_tenants(member_).spoken_for();
        const auto free = spoken_for != 0 ? free_memory_on(device_) : std::nullopt;
        return free && *free - std::min(*free, spoken_for) < (bytes != 0 ? bytes : unit_on(device_));
    }

    /// False once the wait must end.
    bool pause(std::chrono::milliseconds duration) {
        if (runtime::calls_are_stopped()) {  // This process is a victim itself.
            wish_.withdraw();
            const nanoseconds before = shm::now();
            refusal_ = runtime::sit_out_stop();
            deadline_ += shm::now() - before;
        }
        gave_up_ = gave_up_ || refusal_ != CUDA_SUCCESS || parking::sleep_unless_interrupted(duration) ||
                   passing_through() || shm::now() >= deadline_;
        return !gave_up_;
    }

    const parking::NotCancelled not_cancelled_;
    CUdevice device_;
    const shm::Membership& member_;
    shm::Wish wish_;
    nanoseconds deadline_ = shm::now() + longest_asking;
    bool gave_up_ = false;
    bool victim_has_more_ = false;  ///< So it has freed all that it was asked for.
    CUresult refusal_ = CUDA_SUCCESS;
};

}  // namespace

CUresult respect_announcements(const Need& need) {
    if (!has_neighbour_that(shm::Status::wants_room | shm::Status::restoring)) {
        return CUDA_SUCCESS;
    }
    const auto device = device_of(need);
    const scheduling::Gpu* const gpu = device ? scheduling::find_gpu(*device) : nullptr;
    return gpu != nullptr ? Asker(*gpu).wait_for_announcers(need.bytes) : CUDA_SUCCESS;
}

CUresult retry_with_room(const Need& need, const DriverCall& call) {
    constexpr std::uint64_t absurd = std::uint64_t{1} << 50U;
    const auto device = need.bytes < absurd && !contexts::closed() ? device_of(need) : std::nullopt;
    const scheduling::Gpu* const gpu = device ? gpu_with_victims(*device) : nullptr;
    return gpu != nullptr ? Asker(*gpu).retry(need.bytes, call) : CUDA_ERROR_OUT_OF_MEMORY;
}

bool ask_for_room(CUdevice device, std::uint64_t needed, std::uint64_t free) {
    const scheduling::Gpu* const gpu = scheduling::find_gpu(device);
    return gpu != nullptr && free < needed &&
           Asker(*gpu).ask(shm::read_tenants(gpu->member().membership()), needed, needed - free) == When::now;
}

CUresult get_info(PFN_cuMemGetInfo_v3020 real, std::size_t* free, std::size_t* total) {
    const CUresult result = real(free, total);
    if (result != CUDA_SUCCESS || free == nullptr || !has_neighbour_that(shm::Status::swaps)) {
        return result;
    }
    const auto device = device_of({});
    if (const scheduling::Gpu* const gpu = device ? scheduling::find_gpu(*device) : nullptr) {
        const shm::Tenants tenants = shm::read_tenants(gpu->member().membership());
        std::size_t most = SIZE_MAX;
        driver::device_total_memory(&most, gpu->device());
        *free = std::min<std::size_t>(*free + policy::freeable_for(tenants.own, tenants.others), most);
    }
    return result;
}

}  // namespace deft::swapping
