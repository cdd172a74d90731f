// libc's ways to set an action or a mask. They hide from the application that Deft handles SIGBUS and keeps
// it unblocked (see shm/file/bus_handler.hpp and bus_mask.hpp), and that it counts the interrupts of a paused
// process (scheduler/interrupts.hpp). Until a shared file is mapped they change nothing.
#include <cerrno>
#include <csignal>

#include "interpose/libc/application_mask.hpp"
#include "interpose/libc/next.hpp"
#include "scheduler/interrupts.hpp"
#include "shm/file/bus_handler.hpp"
#include "shm/file/bus_mask.hpp"

namespace deft::libc {
namespace {

using scheduler::without_counter;
using SetHandler = sighandler_t(int, sighandler_t);
using SetMask = int(int, const sigset_t*, sigset_t*);

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction{"sigaction"};
constinit Next<SetHandler> next_signal{"signal"};
constinit Next<SetHandler> next_sysv_signal{"sysv_signal"};
constinit Next<SetHandler> next_sigset{"sigset"};
constinit Next<int(int)> next_sigignore{"sigignore"};
constinit Next<SetMask> next_sigprocmask{"sigprocmask"};
constinit Next<SetMask> next_pthread_sigmask{"pthread_sigmask"};

[[gnu::constructor]] void find_signal_functions() {
    next_sigaction.get();
    next_signal.get();
    next_sysv_signal.get();
    next_sigset.get();
    next_sigignore.get();
    next_sigprocmask.get();
    next_pthread_sigmask.get();
}

int change_mask(SetMask* next, int how, const sigset_t* signals, sigset_t* previous) {
    const ApplicationMask mask;
    return next(how, signals, previous);
}

/// glibc's older functions reach sigaction from within, where no export sees them.
sighandler_t set_bus_handler(sighandler_t handler, unsigned flags, bool in_own_mask = false) {
    if (handler == SIG_ERR) {
        errno = EINVAL;
        return SIG_ERR;
    }
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(flags);
    if (in_own_mask) {
        ::sigaddset(&action.sa_mask, SIGBUS);
    }
    return shm::exchange_bus_action(&action, &action, next_sigaction.get()) == 0 ? action.sa_handler
                                                                                 : SIG_ERR;
}

sighandler_t set_as_bsd(int number, sighandler_t handler) {
    return number == SIGBUS ? set_bus_handler(handler, SA_RESTART, true)
                            : without_counter(next_signal.get()(number, handler));
}

sighandler_t set_as_system_v(int number, sighandler_t handler) {
    return number == SIGBUS ? set_bus_handler(handler, SA_RESETHAND | SA_NODEFER)
                            : without_counter(next_sysv_signal.get()(number, handler));
}

}  // namespace

DEFT_EXPORT(int, sigaction, int number, const struct sigaction* action, struct sigaction* previous) {
    if (number == SIGBUS) {
        return shm::exchange_bus_action(action, previous, next_sigaction.get());
    }
    const int result = shm::exchange_other_action(number, action, previous, next_sigaction.get());
    if (result == 0 && previous != nullptr) {
        previous->sa_handler = without_counter(previous->sa_handler);
    }
    return result;
}

DEFT_EXPORT(sighandler_t, signal, int number, sighandler_t handler) {
    return set_as_bsd(number, handler);
}

DEFT_EXPORT(sighandler_t, bsd_signal, int number, sighandler_t handler) {
    return set_as_bsd(number, handler);
}

DEFT_EXPORT(sighandler_t, sysv_signal, int number, sighandler_t handler) {
    return set_as_system_v(number, handler);
}

// What `signal` becomes in a program that is compiled as strict ISO C.
DEFT_EXPORT(sighandler_t, __sysv_signal, int number, sighandler_t handler) {
    return set_as_system_v(number, handler);
}

DEFT_EXPORT(int, sigignore, int number) {
    if (number != SIGBUS) {
        return next_sigignore.get()(number);
    }
    return set_bus_handler(SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

DEFT_EXPORT(sighandler_t, sigset, int number, sighandler_t handler) {
    if (number != SIGBUS) {
        return without_counter(next_sigset.get()(number, handler));
    }
    struct sigaction previous {};
    shm::exchange_bus_action(nullptr, &previous, next_sigaction.get());
    if (handler != SIG_HOLD && set_bus_handler(handler, 0) == SIG_ERR) {
        return SIG_ERR;
    }
    sigset_t bus{};
    sigset_t before{};
    ::sigaddset(&bus, SIGBUS);
    change_mask(next_sigprocmask.get(), handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &bus, &before);
    return ::sigismember(&before, SIGBUS) != 0 ? SIG_HOLD : previous.sa_handler;
}

DEFT_EXPORT(int, sigprocmask, int how, const sigset_t* signals, sigset_t* previous) {
    return change_mask(next_sigprocmask.get(), how, signals, previous);
}

DEFT_EXPORT(int, pthread_sigmask, int how, const sigset_t* signals, sigset_t* previous) {
    return change_mask(next_pthread_sigmask.get(), how, signals, previous);
}

}  // namespace deft::libc
