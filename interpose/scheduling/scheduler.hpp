#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/gpu.hpp"

namespace deft::scheduling {

/// The GPUs of this process, and its watchdog. Nothing of it exists until the process has a CUDA context,
/// and it is never destroyed.
class Scheduler {
public:
    /// Joins the context's GPU if need be. Null if this context is not scheduled.
    static Context* adopt(CUcontext handle);

    /// Lock-free. Does nothing once Deft passes calls through.
    template <typename Action>
    static void for_each_gpu(Action action) {
        const Scheduler* scheduler = instance.load(std::memory_order_acquire);
        if (scheduler != nullptr && !passing_through.load(std::memory_order_relaxed)) {
            scheduler->visit(action);
        }
    }

    /// False before the first context, with DEFT_MODE=off, and in a forked child.
    static bool exists() { return instance.load() != nullptr; }

    /// Null if the process has not joined that GPU.
    static Gpu* find_gpu(CUdevice device);

    /// Has the watchdog make a round now.
    static void wake_watchdog();

private:
    static constexpr std::size_t most_gpus = 128;
    static inline constinit std::atomic<Scheduler*> instance{nullptr};
    static inline constinit std::atomic<std::uint32_t> doorbell{0};

    static Scheduler* start();
    static void at_exit();

    template <typename Action>
    void visit(Action action) const {
        const std::size_t count = gpu_count_.load(std::memory_order_acquire);
        for (std::size_t i = 0; i < count; ++i) {
            action(*gpus_[i]);
        }
    }

    Gpu* gpu_for(CUdevice device);
    Gpu* join(CUdevice device);
    void watch() const;
    void leave_tables() const;

    std::array<Gpu*, most_gpus> gpus_{};
    std::atomic<std::size_t> gpu_count_{0};

    std::mutex join_mutex_;
    std::vector<CUdevice> tried_;
    bool warned_ = false;
};

}  // namespace deft::scheduling
