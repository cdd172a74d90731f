#include "support/quiet_write.hpp"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace deft {
namespace {

sigset_t set_of(std::initializer_list<int> signals) noexcept {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals) {
        sigaddset(&set, signal);
    }
    return set;
}

bool stderr_has_room(std::chrono::milliseconds patience) noexcept {
    static constinit std::atomic<bool> was_full{false};
    pollfd request{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
    // Only a full stderr makes poll wait, so that is also what an interruption means.
    const int ready = ::poll(&request, 1, was_full ? 0 : static_cast<int>(patience.count()));
    const bool full = ready == 0 || (ready < 0 && errno == EINTR);
    was_full = full;
    return !full;
}

}  // namespace

ssize_t write_quietly(int descriptor, std::string_view bytes) noexcept {
    // write and sigtimedwait are cancellation points, and unwinding out of a noexcept function would abort.
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    // SIGTTOU would stop a background job whose terminal has `stty tostop`. While blocked, it is not sent.
    const sigset_t raised_by_writes = set_of({SIGPIPE, SIGXFSZ, SIGTTOU});
    sigset_t old_mask;
    pthread_sigmask(SIG_BLOCK, &raised_by_writes, &old_mask);
    sigset_t pending_before;
    sigpending(&pending_before);

    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    const int error = errno;

    if (written < 0 && (error == EPIPE || error == EFBIG)) {
        // One that was pending already is the application's own, and it must still get it.
        if (const int signal = error == EPIPE ? SIGPIPE : SIGXFSZ;
            sigismember(&pending_before, signal) == 0) {
            const sigset_t raised = set_of({signal});
            const timespec no_wait{};
            sigtimedwait(&raised, nullptr, &no_wait);
        }
    }
    pthread_sigmask(SIG_SETMASK, &old_mask, nullptr);
    pthread_setcancelstate(cancel_state, nullptr);
    errno = error;
    return written;
}

void write_to_stderr(std::string_view text, std::chrono::milliseconds patience) noexcept {
    const int saved_errno = errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);  // poll is a cancellation point too.
    // O_NONBLOCK would also change the application's own writes. A pipe with room takes PIPE_BUF bytes at
    // once.
    while (!text.empty() && stderr_has_room(patience)) {
        const ssize_t written = write_quietly(STDERR_FILENO, text.substr(0, PIPE_BUF));
        if (written <= 0) {
            break;
        }
        text.remove_prefix(static_cast<std::size_t>(written));
    }
    pthread_setcancelstate(cancel_state, nullptr);
    errno = saved_errno;
}

}  // namespace deft
