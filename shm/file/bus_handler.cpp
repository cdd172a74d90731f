#include "shm/file/bus_handler.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

#include "shm/file/bus_mask.hpp"
#include "shm/file/guarded_mappings.hpp"

extern "C" int glibc_sigaction(int, const struct sigaction*, struct sigaction*) asm("__sigaction");

namespace deft::shm {
namespace {

constinit std::atomic<pid_t> locked_by{0};
constinit std::atomic<unsigned> holders{0};
/// The process that installed the handler, or 0. A child changes none of this, since after vfork the memory
/// is still its parent's.
constinit pid_t installed_in = 0;
constinit struct sigaction application_action {};

/// Guards the variables above. It is held for a few system calls, with signals blocked, so a handler may take
/// it. It names its process, so that a forked child can take it from a thread that it does not have.
class ActionLock {
public:
    ActionLock() : mask_(change_kernel_mask(SIG_SETMASK, UINT64_MAX)) {
        while (locked_by.exchange(pid_) == pid_) {
            ::sched_yield();
        }
    }
    ~ActionLock() {
        locked_by = 0;
        change_kernel_mask(SIG_SETMASK, mask_);
    }
    ActionLock(const ActionLock&) = delete;
    ActionLock& operator=(const ActionLock&) = delete;

    [[nodiscard]] bool installed_here() const { return installed_in == pid_; }

private:
    pid_t pid_ = ::getpid();
    std::uint64_t mask_;
};

void on_bus_signal(int number, siginfo_t* info, void* context);

bool is_own(const struct sigaction& action) {
    return action.sa_sigaction == on_bus_signal;
}

bool has_handler(const struct sigaction& action) {
    return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

bool resets(const struct sigaction& action) {
    return (static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0;
}

/// With the application's mask and flags, so that the kernel honours them, the alternate stack included.
void install() {
    struct sigaction own {};
    own.sa_flags = SA_ONSTACK | SA_RESTART;
    if (has_handler(application_action)) {
        own = application_action;
    }
    own.sa_flags = (own.sa_flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER)) | SA_SIGINFO;
    own.sa_sigaction = on_bus_signal;
    libc_sigaction(SIGBUS, &own, nullptr);
}

/// With the same details, to this thread or to the process. The kernel allows that only under the id of the
/// calling thread, which also names the process.
void send_again(siginfo_t& info, bool to_thread) {
    const long thread = ::syscall(SYS_gettid);
    if (to_thread) {
        ::syscall(SYS_rt_tgsigqueueinfo, ::getpid(), thread, SIGBUS, &info);
    } else {
        ::syscall(SYS_rt_sigqueueinfo, thread, SIGBUS, &info);
    }
}

struct sigaction action_for_delivery() {
    struct sigaction action {};
    {
        const ActionLock lock;
        action = application_action;
    }
    if (has_handler(action) && resets(action)) {
        struct sigaction reset = action;
        reset.sa_handler = SIG_DFL;
        exchange_bus_action(&reset, nullptr, libc_sigaction);
    }
    return action;
}

/// Does what the kernel would have done without Deft, and returns the action if its handler is to be called.
struct sigaction deliver(siginfo_t& info, ucontext_t& context) {
    const bool fault = info.si_code > 0 && info.si_code != BUS_MCEERR_AO;
    const bool blocked = application_blocks_bus(context.uc_sigmask);
    if (blocked && !fault) {
        block_bus_on_return(context.uc_sigmask);
        change_kernel_mask(SIG_BLOCK, bus_bit);
        send_again(info, info.si_code == SI_TKILL);
        return {};
    }
    const struct sigaction none {};
    const struct sigaction action = blocked ? none : action_for_delivery();
    if (action.sa_handler == SIG_DFL || (action.sa_handler == SIG_IGN && fault)) {
        libc_sigaction(SIGBUS, &none, nullptr);
        change_kernel_mask(SIG_BLOCK, bus_bit);  // So that a core dump shows the fault, and not this handler.
        send_again(info, true);
    }
    return action;
}

void on_bus_signal(int number, siginfo_t* info, void* context) {
    const int saved_errno = errno;
    struct sigaction action {};
    if (info->si_code != BUS_ADRERR || !replace_with_zeros(info->si_addr)) {
        action = deliver(*info, *static_cast<ucontext_t*>(context));
    }
    errno = saved_errno;
    if (has_handler(action)) {
        const InBusHandler inside;
        if ((action.sa_flags & SA_SIGINFO) != 0) {
            action.sa_sigaction(number, info, context);
        } else {
            action.sa_handler(number);
        }
    }
}

}  // namespace

int libc_sigaction(int number, const struct sigaction* action, struct sigaction* previous) {
    return glibc_sigaction(number, action, previous);
}

void hold_bus_handler() {
    const ActionLock lock;
    if (!lock.installed_here()) {
        struct sigaction found {};
        libc_sigaction(SIGBUS, nullptr, &found);
        if (!is_own(found)) {  // A forked child may have inherited it.
            application_action = found;
        }
        install();
        installed_in = ::getpid();
    }
    ++holders;
}

void release_bus_handler() {
    const ActionLock lock;
    if (--holders == 0 && lock.installed_here()) {
        struct sigaction found {};
        libc_sigaction(SIGBUS, &application_action, &found);
        if (!is_own(found)) {  // The application has replaced it with a system call of its own.
            libc_sigaction(SIGBUS, &found, nullptr);
        }
        installed_in = 0;
    }
}

bool bus_handler_is_held() {
    return holders.load(std::memory_order_relaxed) != 0;  // Whoever maps a file checks again, in order.
}

int exchange_bus_action(const struct sigaction* action, struct sigaction* previous, Sigaction next) {
    // The caller's memory is touched outside the lock, where a fault in it can be handled.
    struct sigaction wanted {};
    struct sigaction found {};
    if (action != nullptr) {
        wanted = *action;
    }
    const bool changes = action != nullptr && !is_own(wanted);
    {
        const ActionLock lock;
        if (lock.installed_here()) {
            found = application_action;
            if (changes) {
                application_action = wanted;
                install();
            }
        } else if (next(SIGBUS, changes ? &wanted : nullptr, &found) != 0) {
            return -1;
        } else if (is_own(found)) {
            found = application_action;
        }
    }
    if (previous != nullptr) {
        *previous = found;
    }
    return 0;
}

BusActionForExec::BusActionForExec() {
    if (bus_handler_is_held()) {
        const ActionLock lock;
        struct sigaction found {};
        ignored_ = application_action.sa_handler == SIG_IGN && libc_sigaction(SIGBUS, nullptr, &found) == 0 &&
                   is_own(found) && libc_sigaction(SIGBUS, &application_action, nullptr) == 0;
    }
}

BusActionForExec::~BusActionForExec() {
    if (ignored_) {
        const ActionLock lock;
        install();
    }
}

}  // namespace deft::shm
