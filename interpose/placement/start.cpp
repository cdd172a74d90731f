#include "interpose/placement/start.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <tuple>

#include "interpose/driver/api.hpp"
#include "interpose/placement/keeping.hpp"
#include "interpose/placement/shown_devices.hpp"
#include "interpose/runtime/settings.hpp"
#include "placement/environment.hpp"
#include "placement/placer.hpp"
#include "support/per_process.hpp"
#include "support/program_name.hpp"

namespace deft::placement {
namespace {

constexpr std::uint32_t no_entry = UINT32_MAX;

/// Release and acquire, for what it points to. A forked child keeps it: CUDA does not start there again.
constinit std::atomic<const Started*> outcome{nullptr};

/// The reservation of `deft run` that this process shares. The hold on it is never given up.
std::optional<std::uint32_t> inherited_entry() {
    static constinit std::atomic<std::uint32_t> entry{no_entry};
    if (entry.load() == no_entry) {
        if (auto inherited = join_inherited()) {
            note_reservation(inherited->dir, inherited->id, *inherited->hold.release());
            entry = inherited->id.entry;
        }
    }
    const std::uint32_t found = entry.load();
    return found != no_entry ? std::optional(found) : std::nullopt;
}

/// Python's subprocess closes the descriptor through which a child would hold the reservation, and the parent
/// may end before the child starts CUDA.
[[gnu::constructor]] void join_at_load() noexcept {
    const int saved_errno = errno;
    try {
        inherited_entry();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): cuInit tries again.
    }
    errno = saved_errno;
}

bool picks(const Options& options) {
    return options.gpus != 0 && options.mode != Mode::off && (!inherited_entry() || asks_for_more(options));
}

struct Attempt {
    std::mutex mutex;
    CUresult failure = CUDA_SUCCESS;  ///< It lasts, or each library that starts CUDA would wait once more.
};

/// All that needs the loader's lock, done before taking Deft's: a library's constructor may start CUDA too.
class Loaded {
public:
    Loaded() {
        driver::resolve_all();
        try {
            nvml_.emplace();
        } catch (const std::runtime_error& error) {
            fault_ = error.what();
        }
    }

    [[nodiscard]] const Nvml& nvml() const {
        if (!nvml_) {
            throw std::runtime_error(fault_);
        }
        return *nvml_;
    }

private:
    std::optional<Nvml> nvml_;
    std::string fault_;
};

bool driver_shows(const std::vector<DeviceKey>& picked) {
    int count = 0;
    std::vector<DeviceKey> shown;
    driver::device_count(&count);
    shown.reserve(picked.size());
    for (CUdevice device = 0; device < count; ++device) {
        shown.push_back(key_of(driver::uuid_of(device)));
    }
    return std::is_permutation(shown.begin(), shown.end(), picked.begin(), picked.end());
}

CUresult start_placed(PFN_cuInit_v2000 real, const Options& options, const Nvml& nvml) {
    const auto warn = [](const std::string& message) { log(LogLevel::warn, "{}", message); };
    Placement placement = place(nvml, options, {program_name(), false, warn});
    auto result = std::make_unique<Started>(Started{{}, placement.reservation->id().entry});
    for (const std::size_t i : placement.chosen) {
        result->picked.push_back(placement.devices[i].key());
    }
    const std::string list = policy::uuid_list(placement.devices, placement.chosen);
    const ShownDevices shown(list);
    if (const CUresult error = real(0); error != CUDA_SUCCESS) {
        return error;
    }
    if (!driver_shows(result->picked)) {
        throw Refusal(
            fmt::format("CUDA does not show just the devices picked, {}; before R570 a driver shows one MIG "
                        "instance at most",
                        list));
    }
    log(LogLevel::info, "placed on {}", list);
    note_reservation(options.dir, placement.reservation->id(), placement.reservation->ledger());
    start_keeping_reservation();
    std::ignore = placement.reservation.release();  // The kernel ends it with the process.
    outcome.store(result.release(), std::memory_order_release);
    return CUDA_SUCCESS;
}

/// Empty if the process should start as it would without placement.
std::optional<CUresult> try_to_place(PFN_cuInit_v2000 real, const Options& options, const Loaded& loaded) {
    const auto refuse = [](CUresult error, const char* reason) {
        warn_of_wrong_settings();
        log(LogLevel::error, "CUDA is not started: {}", reason);
        return error;
    };
    try {
        return start_placed(real, options, loaded.nvml());
    } catch (const Refusal& refusal) {
        return refuse(CUDA_ERROR_DEVICE_UNAVAILABLE, refusal.what());
    } catch (const NoDevice& none) {
        // An empty list is how a program is kept on the CPU, and the driver will say so itself.
        return options.exclusive ? std::optional(refuse(CUDA_ERROR_NO_DEVICE, none.what())) : std::nullopt;
    } catch (const std::exception& fault) {
        if (options.exclusive) {
            return refuse(CUDA_ERROR_DEVICE_UNAVAILABLE, fault.what());
        }
        log(LogLevel::warn, "running without placement: {}", fault.what());
        return std::nullopt;
    }
}

CUresult start_unplaced(PFN_cuInit_v2000 real) {
    const CUresult result = real(0);
    if (result == CUDA_SUCCESS) {
        auto made = std::make_unique<Started>(Started{{}, inherited_entry()});
        if (const Started* none = nullptr; outcome.compare_exchange_strong(none, made.get())) {
            std::ignore = made.release();
            start_keeping_reservation();
        }
    }
    return result;
}

CUresult start_first(PFN_cuInit_v2000 real) {
    const Options options = settings_so_far();
    if (options.mode != Mode::off) {
        set_log_level(options.log);
    }
    if (!picks(options)) {
        const CUresult result = start_unplaced(real);
        if (const auto warning = needs_placement(options);
            warning && result == CUDA_SUCCESS && options.mode != Mode::off) {
            log(LogLevel::warn, "{}", *warning);
        }
        return result;
    }
    const Loaded loaded;
    auto& attempt = per_process<Attempt>();
    const std::lock_guard lock(attempt.mutex);
    if (attempt.failure == CUDA_SUCCESS && started() == nullptr) {
        const auto result = try_to_place(real, options, loaded);
        attempt.failure = result ? *result : start_unplaced(real);
    }
    return attempt.failure;
}

}  // namespace

CUresult start_cuda(PFN_cuInit_v2000 real, unsigned flags) {
    if (flags == 0 && started() == nullptr) {
        try {
            return start_first(real);
        } catch (const std::bad_alloc&) {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    return real(flags);
}

const Started* started() {
    return outcome.load(std::memory_order_acquire);
}

std::uint32_t devices_to_pick() {
    const Options options = settings_so_far();
    return picks(options) ? options.gpus : 0;
}

}  // namespace deft::placement
