#include "interpose/scheduling/helper_thread.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>
#include <thread>
#include <utility>

#include "interpose/scheduling/settings.hpp"

namespace deft::scheduling {
namespace {

/// A new thread inherits the mask, so there is no moment at which it could take a signal.
class AllSignalsBlocked {
public:
    AllSignalsBlocked() {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &previous_);
    }
    ~AllSignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }
    AllSignalsBlocked(const AllSignalsBlocked&) = delete;
    AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;

private:
    sigset_t previous_{};
};

}  // namespace

void start_helper_thread(const char* name, std::function<void()> body) {
    const AllSignalsBlocked blocked;
    std::thread([name, body = std::move(body)] {
        ::pthread_setname_np(::pthread_self(), name);
        ::prctl(PR_SET_TIMERSLACK, 5000UL);  // The default, 50 µs, is longer than the shortest waits here.
        guarded(body);
    }).detach();
}

}  // namespace deft::scheduling
