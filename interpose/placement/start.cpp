#include "interpose/placement/start.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <tuple>
#include <utility>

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

/// Release and acquire, for what it points to. A forked child keeps it: CUDA does not start there again.
constinit std::atomic<const Started*> outcome{nullptr};

/// The reservation of `deft run` that this process shares. The hold on it is never given up.
std::optional<policy::Claim> inherited_claim() {
    static constinit std::atomic<const policy::Claim*> claim{nullptr};
    if (claim.load() == nullptr) {
        if (auto inherited = join_inherited()) {
            auto joined = std::make_unique<const policy::Claim>(inherited->claim);
            note_reservation(std::move(*inherited));
            claim = joined.release();
        }
    }
    const policy::Claim* const found = claim.load();
    return found != nullptr ? std::optional(*found) : std::nullopt;
}

/// Python's subprocess closes the descriptor through which a child would hold the reservation, and the parent
/// may end before the child starts CUDA.
[[gnu::constructor]] void join_at_load() noexcept {
    const int saved_errno = errno;
    try {
        inherited_claim();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): cuInit tries again.
    }
    errno = saved_errno;
}

bool picks(const Options& options) {
    return options.gpus != 0 && options.mode != Mode::off && (!inherited_claim() || asks_for_more(options));
}

/// Does what needs the dynamic loader's lock. It comes before Deft's own lock, since a library's constructor
/// may start CUDA while it has the loader's.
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
    try {
        for (CUdevice device = 0; device < count; ++device) {
            shown.push_back(key_of(driver::uuid_of(device)));
        }
    } catch (const std::runtime_error&) {
        return false;
    }
    return std::is_permutation(shown.begin(), shown.end(), picked.begin(), picked.end());
}

CUresult start_unplaced(PFN_cuInit_v2000 real) {
    const CUresult result = real(0);
    if (result == CUDA_SUCCESS) {
        auto made = std::make_unique<Started>(Started{{}, inherited_claim()});
        if (const Started* none = nullptr; outcome.compare_exchange_strong(none, made.get())) {
            std::ignore = made.release();
            start_keeping_reservation();
        }
    }
    return result;
}

/// What a pick depends on in the process itself. The program may change any of it and call cuInit again.
struct Request {
    policy::Visibility visibility;
    std::uint32_t count = 0;
    bool exclusive = false;
    MemorySize memory;
    std::chrono::nanoseconds wait{0};

    bool operator==(const Request&) const = default;
};

/// Shared by the threads that are in cuInit at the same time, so that they reserve once.
struct Pick {
    CUresult refusal = CUDA_SUCCESS;
    std::vector<DeviceKey> devices;  ///< Empty if the process starts without placement.
    std::string list;
    std::unique_ptr<shm::Claimant> reservation;
    std::optional<ShownDevices> shown;
};

/// If the same request was `refused_before`, it neither waits nor explains itself again: each of a program's
/// libraries calls cuInit.
void reserve(Pick& pick, Options options, const Loaded& loaded, bool refused_before) {
    const auto warn = [](const std::string& message) { log(LogLevel::warn, "{}", message); };
    const auto refuse = [&](CUresult error, const char* reason) {
        warn_of_wrong_settings();
        log(refused_before ? LogLevel::debug : LogLevel::error, "CUDA is not started: {}", reason);
        pick.refusal = error;
    };
    if (refused_before) {
        options.gpu_wait = {};
    }
    try {
        Placement placement = place(loaded.nvml(), options, {program_name(), false, warn});
        std::vector<DeviceKey> devices;
        for (const std::size_t i : placement.chosen) {
            devices.push_back(placement.devices[i].key());
        }
        pick.list = policy::uuid_list(placement.devices, placement.chosen);
        pick.shown.emplace(pick.list);
        pick.devices = std::move(devices);
        pick.reservation = std::move(placement.reservation);
    } catch (const Refusal& refusal) {
        refuse(CUDA_ERROR_DEVICE_UNAVAILABLE, refusal.what());
    } catch (const NoDevice& none) {
        // An empty list is how a program is kept on the CPU, and the driver will say so itself.
        if (options.exclusive) {
            refuse(CUDA_ERROR_NO_DEVICE, none.what());
        }
    } catch (const std::exception& fault) {
        if (options.exclusive) {
            refuse(CUDA_ERROR_DEVICE_UNAVAILABLE, fault.what());
        } else {
            static constinit WarnOnce warn_once;
            warn_once("running without placement: {}", fault.what());
        }
    }
}

/// One thread's attempt to start CUDA on picked devices. The threads take a lock to share one pick, but each
/// calls the driver without it.
class PlacedStart {
public:
    explicit PlacedStart(const Options& options) : options_(options) { in_progress = true; }

    /// The last thread to leave a pick that came to nothing ends its reservation.
    ~PlacedStart() {
        if (pick_) {
            const std::lock_guard lock(shared_.mutex);
            pick_.reset();
        }
        in_progress = false;
    }
    PlacedStart(const PlacedStart&) = delete;
    PlacedStart& operator=(const PlacedStart&) = delete;

    CUresult run(PFN_cuInit_v2000 real) {
        join_or_make_pick();
        if (!pick_) {
            return real(0);
        }
        if (pick_->refusal != CUDA_SUCCESS) {
            return pick_->refusal;
        }
        wait_for_constructors();
        if (pick_->devices.empty()) {
            return start_unplaced(real);
        }
        const CUresult result = real(0);
        return result == CUDA_SUCCESS ? confirm() : result;
    }

    /// On this thread. A signal handler may call exit() meanwhile, and an exit handler cuInit.
    static inline constinit thread_local bool in_progress = false;

private:
    struct Shared {
        std::mutex mutex;
        std::weak_ptr<Pick> pick;
        std::optional<Request> refused;
    };

    /// Leaves no pick if another thread has started CUDA meanwhile.
    void join_or_make_pick() {
        const std::lock_guard lock(shared_.mutex);
        if (started() != nullptr) {
            return;
        }
        pick_ = shared_.pick.lock();
        if (!pick_) {
            shared_.pick = pick_ = std::make_shared<Pick>();
            const Request request{restriction(), options_.gpus, options_.exclusive, options_.memory_request,
                                  options_.gpu_wait};
            reserve(*pick_, options_, loaded_, shared_.refused == request);
            shared_.refused = pick_->refusal != CUDA_SUCCESS ? std::optional(request) : std::nullopt;
        }
    }

    /// A library's constructor may have been waiting for this pick, with the loader's lock held. It must get
    /// through the driver's cuInit first, because that loads libraries too. dladdr takes the loader's lock.
    static void wait_for_constructors() {
        Dl_info unused{};
        ::dladdr(&outcome, &unused);
    }

    CUresult confirm() {
        if (!driver_shows(pick_->devices)) {
            log(LogLevel::error,
                "CUDA is not started: it does not show just the devices picked, {}; before R570 a driver "
                "shows one MIG instance at most",
                pick_->list);
            return CUDA_ERROR_DEVICE_UNAVAILABLE;
        }
        {
            const std::lock_guard lock(shared_.mutex);
            if (!pick_->reservation) {
                return CUDA_SUCCESS;  // Another thread was first.
            }
            auto made = std::make_unique<Started>(Started{pick_->devices, pick_->reservation->claim()});
            note_reservation(std::move(*pick_->reservation).reservation());
            pick_->reservation.reset();
            pick_->shown.reset();
            outcome.store(made.release(), std::memory_order_release);
        }
        start_keeping_reservation();
        log(LogLevel::info, "placed on {}", pick_->list);
        return CUDA_SUCCESS;
    }

    const Options& options_;
    const Loaded loaded_;
    Shared& shared_ = per_process<Shared>();
    std::shared_ptr<Pick> pick_;
};

CUresult start_first(PFN_cuInit_v2000 real) {
    if (PlacedStart::in_progress) {
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    const Options options = settings_so_far();
    if (options.mode != Mode::off) {
        set_log_level(options.log);
    }
    if (picks(options)) {
        return PlacedStart(options).run(real);
    }
    const CUresult result = start_unplaced(real);
    if (const auto warning = needs_placement(options); warning && result == CUDA_SUCCESS) {
        log(LogLevel::warn, "{}", *warning);
    }
    return result;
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

const policy::Claim* own_reservation() {
    const Started* const start = started();
    return start != nullptr && start->reservation ? &*start->reservation : nullptr;
}

std::uint32_t devices_to_pick() {
    const Options options = settings_so_far();
    return picks(options) ? options.gpus : 0;
}

}  // namespace deft::placement
