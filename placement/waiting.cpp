#include "placement/waiting.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <exception>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "shm/file/bus_mask.hpp"
#include "shm/file/futex.hpp"

namespace deft::placement {
namespace {

constexpr int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

/// Blocks all of the thread's signals, and gives it its own mask back in the end.
class Signals {
public:
    Signals() {
        sigfillset(&asleep_);
        pthread_sigmask(SIG_SETMASK, &asleep_, &original_);
        awake_ = original_;
        for (const int number : ending_signals) {
            sigaddset(&awake_, number);
            if (sigismember(&original_, number) == 0) {
                sigdelset(&asleep_, number);
            }
        }
    }
    ~Signals() { pthread_sigmask(SIG_SETMASK, &original_, nullptr); }
    Signals(const Signals&) = delete;
    Signals& operator=(const Signals&) = delete;

    /// Only the ending signals arrive during the sleep, and only the others, a timer's say, between two
    /// sleeps.
    [[nodiscard]] bool nap_is_interrupted() const {
        pthread_sigmask(SIG_SETMASK, &awake_, nullptr);
        constexpr timespec nap{0, 50'000'000};
        return ::ppoll(nullptr, 0, &nap, &asleep_) < 0 && errno == EINTR;
    }

private:
    sigset_t original_{};
    sigset_t asleep_{};
    sigset_t awake_{};
};

class Repeater {
public:
    explicit Repeater(const Attempt& attempt) {
        try {
            thread_ = shm::thread_without_signals([this, &attempt] { run(attempt); });
        } catch (const std::system_error& error) {
            throw std::runtime_error(fmt::format(
                "cannot start the thread that waits for a device ({}); raise ulimit -u or ulimit -v",
                error.what()));
        }
    }
    /// Also when the calling thread is cancelled.
    ~Repeater() { stop(); }
    Repeater(const Repeater&) = delete;
    Repeater& operator=(const Repeater&) = delete;

    [[nodiscard]] bool over() const { return over_.load() != 0; }

    void finish() {
        stop();
        if (error_) {
            std::rethrow_exception(error_);
        }
    }

private:
    void run(const Attempt& attempt) {
        pthread_setname_np(pthread_self(), "deft-queue");
        try {
            for (auto pause = attempt(); pause; pause = attempt()) {
                shm::futex_wait(over_, 0, *pause);
                if (over()) {
                    return;
                }
            }
        } catch (const std::exception&) {
            error_ = std::current_exception();
        }
        over_ = 1;
    }

    void stop() {
        over_ = 1;
        shm::futex_wake_all(over_);
        if (thread_.joinable()) {
            thread_.join();
        }
    }

    std::atomic<std::uint32_t> over_{0};
    std::exception_ptr error_;
    std::thread thread_;
};

}  // namespace

bool repeat_until_interrupted(const Attempt& attempt) {
    const Signals signals;
    Repeater repeater(attempt);
    while (!repeater.over()) {
        if (signals.nap_is_interrupted()) {
            return false;
        }
    }
    repeater.finish();
    return true;
}

}  // namespace deft::placement
