#include "interpose/runtime/lifecycle.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>

#include "interpose/runtime/helper_thread.hpp"
#include "shm/file/bus_mask.hpp"
#include "support/log.hpp"

namespace deft {
namespace {

constinit std::atomic<pid_t> scheduled_process{0};
using Stop = void (*)();
constinit Stop stop_at_exit = nullptr;

void at_exit() {
    // A child of vfork shares its parent's memory, and must not end the parent's scheduling.
    if (is_scheduled_process()) {
        const shm::BusUnblocked unblocked;
        pass_through();
        stop_at_exit();
        runtime::wait_for_last_steps();
    }
}

/// Both flags, in this order, since begin_scheduling() may be moving from one to the other.
bool clear_flags() {
    const bool was_scheduling = detail::before_start.exchange(false);
    detail::scheduling.load()->store(false);
    return was_scheduling;
}

}  // namespace

void pass_through() {
    clear_flags();
}

void give_up(const char* reason) noexcept {
    if (clear_flags()) {
        log(LogLevel::warn, "{}; this process runs on without scheduling", reason);
    }
}

void begin_scheduling(void (*stop)()) {
    // Again for each driver, since the handlers that it has registered would otherwise run first.
    if (std::atexit(at_exit) != 0) {
        throw std::bad_alloc();
    }
    if (stop_at_exit != nullptr) {
        return;
    }
    constexpr std::size_t size = sizeof(std::atomic<bool>);
    void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        throw std::bad_alloc();
    }
    // A child has neither the tables nor the threads. The handler below is for kernels that cannot wipe.
    constexpr int wipe_on_fork = 18;  // MADV_WIPEONFORK, which the oldest supported headers lack.
    ::madvise(page, size, wipe_on_fork);
    detail::scheduling.store(new (page) std::atomic<bool>(true));
    if (!detail::before_start.load()) {
        pass_through();
    }
    stop_at_exit = stop;
    scheduled_process.store(::getpid());
    if (::pthread_atfork(nullptr, nullptr, pass_through) != 0) {
        throw std::bad_alloc();
    }
}

void stop_for_interrupted_hook() {
    at_exit();
    pid_t own = ::getpid();
    scheduled_process.compare_exchange_strong(own, 0);
}

bool is_scheduled_process() {
    return scheduled_process.load() == ::getpid();
}

}  // namespace deft
