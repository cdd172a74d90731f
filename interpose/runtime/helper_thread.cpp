#include "interpose/runtime/helper_thread.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <stdexcept>
#include <system_error>
#include <utility>

#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/futex.hpp"

namespace deft::runtime {
namespace {

constinit std::atomic<std::uint32_t> last_steps_left{0};

void last_step_done() {
    last_steps_left.fetch_sub(1);
    shm::futex_wake_all(last_steps_left);
}

}  // namespace

AllSignalsBlocked::AllSignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &previous_);
}

AllSignalsBlocked::~AllSignalsBlocked() {
    ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

void start_helper_thread_with_bus_blocked(const char* name, std::function<void()> body) try {
    shm::thread_without_signals([name, body = std::move(body)] {
        ::pthread_setname_np(::pthread_self(), name);
        ::prctl(PR_SET_TIMERSLACK, 5000UL);  // The default, 50 µs, is longer than the shortest waits here.
        guarded(body);
        // The driver cleans up after a thread that ends, which it must not do in a parked process.
        while (call_counting.load() == Counting::on) {
            ::pause();
        }
    }).detach();
} catch (const std::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot start a thread ({}); raise `ulimit -u` or `ulimit -v`", error.what()));
}

void start_helper_thread(const char* name, std::function<void()> body) {
    start_helper_thread_with_bus_blocked(name, [body = std::move(body)] {
        const shm::BusUnblocked unblocked;
        body();
    });
}

void start_helper_loop(const char* name, HelperLoop loop) {
    const bool has_last_step = static_cast<bool>(loop.last_step);
    start_helper_thread(name, [loop = std::move(loop)] {
        while (!passing_through()) {
            guarded(loop.round);
        }
        if (loop.last_step) {
            guarded(loop.last_step);
            last_step_done();
        }
        // It never ends, since the driver's clean-up after a thread must not meet the driver's shutdown.
        for (;;) {
            if (loop.afterwards) {
                loop.afterwards();
            } else {
                ::pause();
            }
        }
    });
    last_steps_left.fetch_add(has_last_step ? 1 : 0);  // Only now, since the start may fail.
}

void wait_for_last_steps() {
    const std::chrono::nanoseconds limit = shm::now() + std::chrono::seconds(1);
    for (std::uint32_t left = last_steps_left.load(); left != 0 && shm::now() < limit;
         left = last_steps_left.load()) {
        shm::futex_wait(last_steps_left, left, limit - shm::now());
    }
}

}  // namespace deft::runtime
