#include "shm/file/bus_mask.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "shm/file/bus_handler.hpp"

namespace deft::shm {
namespace {

/// The process whose hooks keep SIGBUS unblocked, or 0.
constinit std::atomic<pid_t> hooks_unblock_in{0};

/// For each signal, the handler from whose mask SIGBUS was taken out.
constinit std::array<std::atomic<sighandler_t>, NSIG> handlers_that_block{};

std::uint64_t bits_of(const sigset_t& set) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &set, sizeof bits);
    return bits;
}

/// A return from a handler, or siglongjmp, changes the mask unseen. If that has unblocked any of the other
/// signals, the block of SIGBUS is over too.
bool is_overridden(std::uint64_t mask) {
    return bus_mask.overridden && (mask & bus_mask.others) == bus_mask.others;
}

void unblock() {
    if (bus_mask.overridden && bus_mask.pid != ::getpid()) {
        return;  // A child that shares its parent's memory is about to exec.
    }
    const std::uint64_t before = change_kernel_mask(SIG_BLOCK, 0);
    if ((before & bus_bit) == 0) {
        bus_mask.in_handler = false;
        bus_mask.unblocked = true;
        return;
    }
    // Noted first, since a pending SIGBUS arrives at once.
    bus_mask.others = before & ~bus_bit;
    bus_mask.pid = ::getpid();
    bus_mask.overridden = bus_mask.unblocked = true;
    change_kernel_mask(SIG_UNBLOCK, bus_bit);
}

bool blocks_bus(const struct sigaction& action) {
    return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
           (bits_of(action.sa_mask) & bus_bit) != 0;
}

void take_bus_out_of_mask(int number) {
    struct sigaction expected {};
    if (number == SIGBUS || libc_sigaction(number, nullptr, &expected) != 0 || !blocks_bus(expected)) {
        return;
    }
    handlers_that_block[static_cast<std::size_t>(number)] = expected.sa_handler;
    struct sigaction changed = expected;
    ::sigdelset(&changed.sa_mask, SIGBUS);
    struct sigaction found {};
    libc_sigaction(number, &changed, &found);
    if (found.sa_handler != expected.sa_handler || found.sa_flags != expected.sa_flags) {
        libc_sigaction(number, &found, nullptr);  // Another thread has just set it.
    }
}

/// A mask that stays overridden needs the handler for good.
void prepare_for_hooks() {
    if (pid_t none = 0;
        hooks_unblock_in != 0 || !hooks_unblock_in.compare_exchange_strong(none, ::getpid())) {
        return;
    }
    const int saved_errno = errno;
    hold_bus_handler();
    for (int number = 1; number < NSIG; ++number) {
        take_bus_out_of_mask(number);
    }
    ::pthread_atfork(nullptr, nullptr, [] {
        bus_mask.pid = ::getpid();
        restore_application_mask();
    });
    errno = saved_errno;
}

}  // namespace

std::uint64_t change_kernel_mask(int how, std::uint64_t signals) {
    std::uint64_t before = 0;
    ::syscall(SYS_rt_sigprocmask, how, &signals, &before, sizeof before);
    return before;
}

BusUnblocked::BusUnblocked() {
    hold_bus_handler();
    ++bus_mask.scopes;
    unblock();
}

BusUnblocked::~BusUnblocked() {
    if (--bus_mask.scopes == 0) {
        restore_application_mask();
        unblock_bus_if_needed();
    }
    release_bus_handler();
}

std::thread thread_without_signals(std::function<void()> body) {
    sigset_t all;
    ::sigfillset(&all);  // It leaves out the signals that glibc needs in every thread.
    const std::uint64_t before = change_kernel_mask(SIG_SETMASK, bits_of(all));
    try {
        std::thread thread(std::move(body));
        change_kernel_mask(SIG_SETMASK, before);
        return thread;
    } catch (const std::exception&) {
        change_kernel_mask(SIG_SETMASK, before);
        throw;
    }
}

void restore_application_mask() {
    if (bus_mask.overridden) {
        if (is_overridden(change_kernel_mask(SIG_BLOCK, 0))) {
            change_kernel_mask(SIG_BLOCK, bus_bit);
        }
        bus_mask.overridden = bus_mask.pid != ::getpid();
    }
    bus_mask.unblocked = false;
}

void unblock_bus_if_needed() {
    if (bus_mask.scopes != 0) {
        unblock();
    } else if (bus_mask.hooks != 0 && bus_handler_is_held()) {
        prepare_for_hooks();
        unblock();
    }
}

int exchange_other_action(int number, const struct sigaction* action, struct sigaction* previous,
                          Sigaction next) {
    if (hooks_unblock_in == 0 || number <= 0 || number >= NSIG) {
        return next(number, action, previous);
    }
    auto& noted = handlers_that_block[static_cast<std::size_t>(number)];
    const sighandler_t noted_before = noted;
    struct sigaction changed {};
    if (action != nullptr && hooks_unblock_in == ::getpid()) {  // A child of vfork must not change the notes.
        noted = blocks_bus(*action) ? action->sa_handler : nullptr;
        if (blocks_bus(*action)) {
            changed = *action;
            ::sigdelset(&changed.sa_mask, SIGBUS);
            action = &changed;
        }
    }
    const int result = next(number, action, previous);
    if (result == 0 && previous != nullptr && noted_before != nullptr &&
        previous->sa_handler == noted_before) {
        ::sigaddset(&previous->sa_mask, SIGBUS);
    }
    return result;
}

bool application_blocks_bus(const sigset_t& interrupted) {
    return is_overridden(bits_of(interrupted));
}

void block_bus_on_return(sigset_t& interrupted) {
    ::sigaddset(&interrupted, SIGBUS);
    bus_mask.overridden = bus_mask.unblocked = false;
}

}  // namespace deft::shm
