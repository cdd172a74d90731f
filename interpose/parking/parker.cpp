#include "interpose/parking/parker.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>

#include "interpose/driver/imports.hpp"
#include "interpose/parking/bypasses.hpp"
#include "interpose/parking/checkpoint.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "interpose/scheduling/captures.hpp"
#include "interpose/scheduling/scheduler.hpp"
#include "shm/file/clock.hpp"
#include "support/locked.hpp"
#include "support/per_process.hpp"

namespace deft::parking {
namespace {

using namespace std::chrono_literals;
using scheduling::Gpu;
using scheduling::Scheduler;
using std::chrono::nanoseconds;

class NotCancelled {
public:
    NotCancelled() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
    ~NotCancelled() { ::pthread_setcancelstate(previous_, nullptr); }
    NotCancelled(const NotCancelled&) = delete;
    NotCancelled& operator=(const NotCancelled&) = delete;

private:
    int previous_ = PTHREAD_CANCEL_ENABLE;
};

class Parker {
public:
    void add(CUdevice device) {
        if (devices_.with([device](auto& all) { return all.insert(device).second && all.size() == 1; })) {
            scheduling::start_helper_thread("deft-parker", [this] { run(); });
        }
    }

    CUresult wake() {
        for (;; std::this_thread::sleep_for(pause_for_room())) {
            const NotCancelled not_cancelled;
            const scheduling::AllSignalsBlocked blocked;  // A handler that exits would wait for this lock.
            const std::lock_guard lock(transition_);
            if (!parked_) {
                return CUDA_SUCCESS;
            }
            if (const auto result = exiting_ ? CUDA_ERROR_DEINITIALIZED : checkpoint_.try_restore()) {
                if (*result == CUDA_SUCCESS) {
                    parked_ = false;
                    runtime::unblock_calls();
                }
                return *result;
            }
        }
    }

    /// The driver is about to shut down, and must not meet a checkpoint or restore that is under way.
    void exit() {
        const std::lock_guard lock(transition_);
        exiting_ = true;
    }

private:
    /// Uneven, so that two processes which wait for room stop getting in each other's way.
    static nanoseconds pause_for_room() { return 200ms + shm::now() % 1ms * 200; }

    void run() {
        try {
            const nanoseconds park_after = settings().park_after;
            runtime::CallCount quiet = runtime::call_count();
            for (nanoseconds quiet_since = shm::now(); !passing_through.load();) {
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
        } catch (const std::runtime_error& error) {
            if (!passing_through.load()) {
                log(LogLevel::warn, "DEFT_PARK_AFTER is ignored, and this process stays resident: {}",
                    error.what());
            }
        }
    }

    /// Also while parked, which frees a thread that has meanwhile blocked in such a function.
    void check_new_libraries() {
        if (const std::uint64_t loaded = loader::objects_loaded();
            std::exchange(objects_checked_, loaded) != loaded) {
            if (const auto import = import_that_bypasses_deft()) {
                const runtime::WakingCall wakes;
                throw std::runtime_error(*import);
            }
        }
    }

    static bool has_work() {
        bool busy = scheduling::open_captures.load() != 0;
        Scheduler::for_each_gpu([&busy](Gpu& gpu) { busy = busy || gpu.activity().snapshot().running(); });
        return busy;
    }

    std::vector<Gpu*> gpus() {
        std::vector<Gpu*> found;
        for (const CUdevice device : devices_.with([](const auto& all) { return all; })) {
            found.push_back(Scheduler::find_gpu(device));
            if (found.back() == nullptr) {
                throw std::runtime_error("it is not in the table, so Deft cannot tell whether it has work");
            }
            if (found.back()->membership().seat().is_private()) {
                throw std::runtime_error("it is not in the table, so it cannot claim the room to go on");
            }
        }
        return found;
    }

    void park(runtime::CallCount quiet) {
        const std::lock_guard lock(transition_);
        if (parked_ || exiting_ || !checkpoint_.prepare(gpus()) ||
            !runtime::block_calls(quiet, [](runtime::WithoutRoom) { return parking::wake(); })) {
            return;
        }
        const Checkpoint::Outcome outcome = checkpoint_.make();
        parked_ = outcome.holds_driver;
        if (!parked_) {
            runtime::unblock_calls();
        }
        if (outcome.lasting_failure != CUDA_SUCCESS) {
            throw std::runtime_error(checkpoint_refusal(outcome.lasting_failure));
        }
    }

    Locked<std::set<CUdevice>> devices_;
    std::uint64_t objects_checked_ = 0;  ///< The parker's own.

    std::mutex transition_;  ///< While it is free, calls are blocked exactly if `parked_` is set.
    bool parked_ = false;
    bool exiting_ = false;
    Checkpoint checkpoint_;
};

}  // namespace

void cuda_started() {
    if (static constinit std::atomic<bool> done{false}; runtime::counts_calls() && !done.exchange(true)) {
        // A forked child cannot use CUDA, which the driver will tell it.
        if (::pthread_atfork(nullptr, nullptr, [] { runtime::call_counting = runtime::Counting::off; }) !=
                0 ||
            std::atexit([] { guarded([] { per_process<Parker>().exit(); }); }) != 0) {
            runtime::call_counting = runtime::Counting::off;
        }
    }
}

void context_begins(CUdevice device) {
    guarded([device] {
        if (settings().mode == Mode::off || settings().park_after.count() == 0) {
            return;
        }
        if (runtime::counts_calls()) {
            per_process<Parker>().add(device);
        } else if (static constinit std::atomic<bool> warned{false}; !warned.exchange(true)) {
            log(LogLevel::warn,
                "DEFT_PARK_AFTER is ignored, since it was set after CUDA was loaded; set it before the "
                "program starts");
        }
    });
}

CUresult wake() {
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    guarded([&] { result = per_process<Parker>().wake(); });
    return result;
}

}  // namespace deft::parking
