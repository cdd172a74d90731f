#include "interpose/runtime/helper_thread.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::scheduling {

AllSignalsBlocked::AllSignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &previous_);
}

AllSignalsBlocked::~AllSignalsBlocked() {
    ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

void start_helper_thread(const char* name, std::function<void()> body) {
    const AllSignalsBlocked blocked;  // It inherits the mask, so at no moment can it take a signal.
    std::thread([name, body = std::move(body)] {
        const AllSignalsBlocked still_blocked;  // For its handling of SIGBUS, which is not inherited.
        ::pthread_setname_np(::pthread_self(), name);
        ::prctl(PR_SET_TIMERSLACK, 5000UL);  // The default, 50 µs, is longer than the shortest waits here.
        guarded(body);
        // The driver cleans up after a thread that ends, which it must not do in a parked process.
        while (runtime::call_counting.load() == runtime::Counting::on) {
            ::pause();
        }
    }).detach();
}

}  // namespace deft::scheduling
