#include "interpose/parking/parker.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include "interpose/driver/imports.hpp"
#include "interpose/driver/loader.hpp"
#include "interpose/parking/bypasses.hpp"
#include "interpose/parking/checkpoint.hpp"
#include "interpose/parking/scheduler_link.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "shm/file/clock.hpp"
#include "support/locked.hpp"

namespace deft::parking {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

void warn_of_staying_resident(const char* reason) {
    if (!passing_through()) {
        log(LogLevel::warn, "DEFT_PARK_AFTER is ignored, and this process stays resident: {}", reason);
    }
}

/// Watches for the process to become idle.
class Parker {
public:
    /// Made at the first context, and never destroyed, since hooks run after destructors too.
    static Parker& instance() {
        if (Parker* none = nullptr; current.load() == nullptr) {
            // Not a static local: its lock would be held while the constructor waits for the loader's.
            auto made = std::make_unique<Parker>();
            if (current.compare_exchange_strong(none, made.get())) {
                made.release()->start();
            }
        }
        return *current.load();
    }

    void add(CUdevice device) {
        devices_.with([device](auto& all) { all.insert(device); });
    }

    static void stop_at_exit() {
        if (Parker* const parker = current.load(); parker != nullptr && parker->pid_ == ::getpid()) {
            parker->checkpoint_.stop_for_good();
        }
    }

private:
    static inline constinit std::atomic<Parker*> current{nullptr};

    static CUresult wake(runtime::WithoutRoom without_room) {
        Parker& parker = *current.load();
        // A child that ran no fork handlers gets here. It has no thread to restore it, and cannot use CUDA.
        return parker.pid_ == ::getpid() ? parker.checkpoint_.wait_until_resident(without_room)
                                         : CUDA_ERROR_NOT_INITIALIZED;
    }

    void start() {
        try {
            // In this order, so that the process never parks without the thread that wakes it.
            runtime::start_helper_thread("deft-restorer", [this] { checkpoint_.serve_restores(); });
            runtime::start_helper_thread("deft-parker", [this] { run(); });
        } catch (const std::runtime_error& error) {
            warn_of_staying_resident(error.what());
        }
    }

    void run() {
        try {
            const nanoseconds park_after = settings().park_after;
            runtime::CallCount quiet = runtime::call_count();
            for (nanoseconds quiet_since = shm::now(); !passing_through();) {
                std::this_thread::sleep_for(std::clamp<nanoseconds>(park_after / 8, 10ms, 250ms));
                const runtime::CallCount latest = runtime::call_count();
                if (const runtime::Obstacle obstacle = runtime::first_obstacle()) {
                    throw std::runtime_error(obstacle);
                }
                check_new_libraries();
                if (std::exchange(quiet, latest) != latest || latest.has_open_call() || has_work()) {
                    quiet_since = shm::now();
                } else if (shm::now() - quiet_since >= park_after) {
                    park(quiet);
                    quiet_since = shm::now();
                }
            }
        } catch (const std::exception& error) {
            warn_of_staying_resident(error.what());
        }
    }

    /// Also while parked, which frees a thread that has meanwhile blocked in such a library's call.
    void check_new_libraries() {
        if (const std::uint64_t loaded = loader::objects_loaded();
            std::exchange(objects_checked_, loaded) != loaded) {
            if (const auto import = import_that_bypasses_deft(Nvml::bypasses)) {
                const runtime::WakingCall wakes;
                throw std::runtime_error(*import);
            }
        }
    }

    void park(runtime::CallCount quiet) {
        const auto devices =
            devices_.with([](const auto& all) { return std::vector(all.begin(), all.end()); });
        if (devices.empty() || !checkpoint_.is_resident() || !checkpoint_.prepare(devices)) {
            return;
        }
        // A lookup takes the loader's lock, and so waits for any constructor that is running. A dlopen that
        // begins later counts as a call. So no constructor can call CUDA in the middle of the checkpoint.
        loader::find_quietly(RTLD_DEFAULT, "dlopen");
        check_new_libraries();
        checkpoint_.make(quiet, wake);
    }

    pid_t pid_ = ::getpid();
    Locked<std::set<CUdevice>> devices_;
    std::uint64_t objects_checked_ = 0;  ///< Only the parker's thread uses it.
    Checkpoint checkpoint_;
};

}  // namespace

void cuda_started() {
    if (static constinit std::atomic<bool> done{false}; runtime::counts_calls() && !done.exchange(true)) {
        // A forked child cannot use CUDA, which the driver will tell it.
        const auto stop_counting = [] { runtime::call_counting = runtime::Counting::off; };
        if (::pthread_atfork(nullptr, nullptr, stop_counting) != 0 ||
            std::atexit(Parker::stop_at_exit) != 0) {
            stop_counting();
        }
    }
}

void context_begins(CUdevice device) {
    guarded([device] {
        if (settings().mode == Mode::off || settings().park_after.count() == 0) {
            return;
        }
        if (runtime::makes_checkpoints()) {
            Parker::instance().add(device);
        } else if (!runtime::counts_calls()) {
            static constinit WarnOnce warn;
            warn(
                "DEFT_PARK_AFTER is ignored, since it was set after CUDA was loaded; set it before the "
                "program starts");
        }
    });
}

}  // namespace deft::parking
