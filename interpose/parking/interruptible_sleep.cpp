#include "interpose/parking/interruptible_sleep.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

namespace deft::parking {

// A plain sleep does not tell which signal ended it, and Deft installs no handler. So the thread waits for
// SIGINT itself, and then sends it to itself again, unchanged.
bool sleep_unless_interrupted(std::chrono::milliseconds duration) {
    sigset_t interrupt;
    sigset_t previous;
    ::sigemptyset(&interrupt);
    ::sigaddset(&interrupt, SIGINT);
    ::pthread_sigmask(SIG_BLOCK, &interrupt, &previous);
    struct sigaction action {};
    ::sigaction(SIGINT, nullptr, &action);
    if (::sigismember(&previous, SIGINT) == 1 || action.sa_handler == SIG_IGN) {
        ::sigemptyset(&interrupt);  // The application does not want this thread interrupted.
    }
    const timespec timeout{duration.count() / 1000, duration.count() % 1000 * 1'000'000};
    siginfo_t details{};
    const bool interrupted = ::sigtimedwait(&interrupt, &details, &timeout) == SIGINT;
    if (interrupted) {
        ::syscall(SYS_rt_tgsigqueueinfo, ::getpid(), ::syscall(SYS_gettid), SIGINT, &details);
    }
    ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return interrupted;
}

}  // namespace deft::parking
