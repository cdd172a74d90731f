// Deft's handler of SIGBUS. It takes the faults in guarded mappings, and gives every other SIGBUS the action
// that the application has chosen. All of this may be called in a signal handler, and after fork or vfork.
#pragma once

#include <csignal>

namespace deft::shm {

using Sigaction = int (*)(int, const struct sigaction*, struct sigaction*);

/// glibc's sigaction, past every interposer.
int libc_sigaction(int number, const struct sigaction* action, struct sigaction* previous);

/// The handler is installed while anyone holds it. Then the application's action is put back.
void hold_bus_handler();
void release_bus_handler();
bool bus_handler_is_held();

/// sigaction for SIGBUS, as the application must see it. `next` is used while the handler is not installed.
int exchange_bus_action(const struct sigaction* action, struct sigaction* previous, Sigaction next);

/// For the time of an exec or spawn. A new program inherits an ignored signal, but not a handler, so if the
/// application ignores SIGBUS, the kernel must know that.
class BusActionForExec {
public:
    BusActionForExec();
    ~BusActionForExec();
    BusActionForExec(const BusActionForExec&) = delete;
    BusActionForExec& operator=(const BusActionForExec&) = delete;

private:
    bool ignored_ = false;
};

}  // namespace deft::shm
