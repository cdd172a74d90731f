#include "interpose/scheduling/scheduler.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "policy/ranking.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/container.hpp"
#include "shm/file/futex.hpp"

namespace deft::scheduling {

Context* Scheduler::adopt(CUcontext handle) {
    const auto context = passing_through.load() ? std::nullopt : contexts::find(handle);
    if (!context) {
        return nullptr;
    }
    Scheduler* scheduler = instance.load(std::memory_order_acquire);
    if (scheduler == nullptr) {
        scheduler = start();
    }
    Gpu* gpu = scheduler->gpu_for(context->device);
    return gpu != nullptr ? gpu->adopt(*context) : nullptr;
}

Scheduler* Scheduler::start() {
    auto created = std::make_unique<Scheduler>();
    if (Scheduler* winner = nullptr; !instance.compare_exchange_strong(winner, created.get())) {
        return winner;
    }
    Scheduler* scheduler = created.release();
    // A child of a CUDA process cannot use CUDA, and has neither these threads nor the tables.
    const auto in_child = [] {
        passing_through = true;
        instance = nullptr;
    };
    // Registered after the driver started, so it runs before the driver shuts down.
    if (::pthread_atfork(nullptr, nullptr, in_child) != 0 || std::atexit(at_exit) != 0) {
        throw std::runtime_error("cannot register the fork and exit handlers");
    }
    start_helper_thread("deft-watchdog", [scheduler] { scheduler->watch(); });
    return scheduler;
}

Gpu* Scheduler::find_gpu(CUdevice device) {
    Gpu* found = nullptr;
    for_each_gpu([&](Gpu& gpu) { found = gpu.device() == device ? &gpu : found; });
    return found;
}

Gpu* Scheduler::gpu_for(CUdevice device) {
    if (Gpu* gpu = find_gpu(device)) {
        return gpu;
    }
    const std::lock_guard lock(join_mutex_);
    if (std::find(tried_.begin(), tried_.end(), device) != tried_.end() || tried_.size() == most_gpus) {
        return find_gpu(device);
    }
    tried_.push_back(device);
    return join(device);
}

Gpu* Scheduler::join(CUdevice device) {
    const Options& options = settings();
    const auto warn_once = [this](const std::string& message) {
        if (!std::exchange(warned_, true)) {
            log(LogLevel::warn, "{}", message);
        }
    };
    Gpu* gpu = nullptr;
    try {
        const std::string uuid = driver::uuid_of(device);
        gpu = new Gpu(device, uuid, options);
        if (!gpu->membership().seat().is_private()) {
            log(LogLevel::info, "joined {} in {} with priority {}", uuid, options.dir, options.priority);
        }
    } catch (const std::runtime_error& error) {
        warn_once(fmt::format("running without scheduling: {}", error.what()));
        return nullptr;
    }
    const std::size_t count = gpu_count_.load();
    gpus_[count] = gpu;
    gpu_count_.store(count + 1, std::memory_order_release);
    gpu->start_threads();

    if (options.priority_given && !gpu->membership().seat().is_private() &&
        !gpu->membership().sees_other_namespace() && shm::private_to_container(options.dir)) {
        warn_once(
            fmt::format("{} is private to this container, so DEFT_PRIORITY counts only against processes "
                        "inside it; mount one tmpfs folder of the host at /run/deft in every container that "
                        "shares the GPU",
                        options.dir));
    }
    return gpu;
}

void Scheduler::watch() const {
    // It goes on after a fault, so that a gate which someone else closes late is still opened again.
    for (;;) {
        const std::uint32_t rings = doorbell.load();
        std::chrono::nanoseconds pause = policy::heartbeat_interval;
        if (passing_through.load()) {
            leave_tables();
        } else {
            visit([&pause](Gpu& gpu) { pause = std::min(pause, gpu.tend(shm::now())); });
        }
        shm::futex_wait(doorbell, rings, pause);
    }
}

void Scheduler::wake_watchdog() {
    doorbell.fetch_add(1);
    shm::futex_wake_all(doorbell);
}

void Scheduler::leave_tables() const {
    visit([](Gpu& gpu) { gpu.membership().leave(); });
}

void Scheduler::at_exit() {
    if (const Scheduler* scheduler = instance.load()) {
        const shm::BusUnblocked unblocked;
        // The driver's shutdown may wait for gated work, and must not meet a query of Deft's.
        passing_through = true;
        scheduler->leave_tables();
        scheduler->visit([](Gpu& gpu) {
            gpu.streams().wait_for_queries();
            guarded([&gpu] { gpu.write_files(); });
        });
    }
}

}  // namespace deft::scheduling
