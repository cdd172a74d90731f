// Keeps SIGBUS unblocked in threads that touch guarded mappings: a fault kills the process if it is blocked.
//
// Where the application has blocked it, Deft unblocks it behind the application's back. The block is put back
// before the application can look at its mask, and the handler acts as if it had been there all along.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <thread>

namespace deft::shm {

inline constexpr std::uint64_t bus_bit = std::uint64_t{1} << (SIGBUS - 1U);

/// The system call, past every interposer. Returns the earlier mask.
std::uint64_t change_kernel_mask(int how, std::uint64_t signals);

/// What a thread knows of its mask.
struct BusMask {
    bool unblocked = false;    ///< For certain, so a hook needs no system call.
    bool overridden = false;   ///< The application has it blocked, and the kernel does not.
    bool in_handler = false;   ///< The application's handler of SIGBUS is running.
    unsigned hooks = 0;        ///< How many BusUnblockedInHook the thread is in.
    unsigned scopes = 0;       ///< How many BusUnblocked.
    pid_t pid = 0;             ///< When it was overridden. A child of vfork shares this memory.
    std::uint64_t others = 0;  ///< The other signals that were blocked then.
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local BusMask bus_mask;

/// For code off the launch path: it costs a few system calls, and leaves no trace.
class BusUnblocked {
public:
    BusUnblocked();
    ~BusUnblocked();
    BusUnblocked(const BusUnblocked&) = delete;
    BusUnblocked& operator=(const BusUnblocked&) = delete;
};

/// Starts a thread with every signal blocked. A plain std::thread would inherit a SIGBUS that Deft has
/// unblocked, and could then run the application's handler while the application blocks it.
std::thread thread_without_signals(std::function<void()> body);

/// Puts back the block that the application has asked for, if any.
void restore_application_mask();

/// After the mask has changed: unblocks SIGBUS again if the thread is in Deft's code.
void unblock_bus_if_needed();

/// For hooks. SIGBUS stays unblocked afterwards, so only a thread's first hook makes a system call. That
/// needs the library's own pthread_sigmask and sigaction.
class BusUnblockedInHook {
public:
    BusUnblockedInHook() {
        ++bus_mask.hooks;
        if (!bus_mask.unblocked) [[unlikely]] {
            unblock_bus_if_needed();
        }
    }
    ~BusUnblockedInHook() {
        --bus_mask.hooks;
        if (bus_mask.in_handler) [[unlikely]] {  // It may leave by siglongjmp, which changes the mask unseen.
            restore_application_mask();
            unblock_bus_if_needed();
        }
    }
    BusUnblockedInHook(const BusUnblockedInHook&) = delete;
    BusUnblockedInHook& operator=(const BusUnblockedInHook&) = delete;
};

/// sigaction for any other signal. The kernel blocks a handler's mask unseen, and the handler may call a
/// hook. So once hooks touch guarded mappings, SIGBUS is left out of those masks, and reported as if it were
/// there.
int exchange_other_action(int number, const struct sigaction* action, struct sigaction* previous,
                          int (*next)(int, const struct sigaction*, struct sigaction*));

// For Deft's handler of SIGBUS. The masks are those of the interrupted code.
bool application_blocks_bus(const sigset_t& interrupted);
void block_bus_on_return(sigset_t& interrupted);

/// While the application's handler of SIGBUS runs, under a mask of its own.
class InBusHandler {
public:
    InBusHandler() : outside_(bus_mask) { bus_mask = {.in_handler = true}; }
    ~InBusHandler() {
        bus_mask = outside_;
        bus_mask.unblocked = false;  // The handler may have changed the mask that it returns to.
    }
    InBusHandler(const InBusHandler&) = delete;
    InBusHandler& operator=(const InBusHandler&) = delete;

private:
    BusMask outside_;
};

}  // namespace deft::shm
