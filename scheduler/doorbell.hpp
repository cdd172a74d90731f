#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "shm/file/futex.hpp"

namespace deft::scheduler {

/// Cuts one thread's sleep short. It takes no lock, so the watchdog and the exit handler may ring it.
class Doorbell {
public:
    void ring() {
        rings_.fetch_add(1);
        shm::futex_wake_all(rings_);
    }

    /// Returns at once if the bell has rung since the last sleep.
    void sleep(std::chrono::nanoseconds limit) {
        shm::futex_wait(rings_, heard_, limit);
        heard_ = rings_.load();
    }

private:
    std::atomic<std::uint32_t> rings_{0};
    std::uint32_t heard_ = 0;
};

}  // namespace deft::scheduler
