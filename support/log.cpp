#include "support/log.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <exception>
#include <span>

#include "support/text.hpp"

namespace deft {
namespace {

using namespace std::string_view_literals;

// Below PIPE_BUF, so the lines of processes that share a pipe never interleave.
constexpr std::size_t longest_line = 2048;

constinit std::atomic<LogLevel> current_level{LogLevel::warn};

std::string_view label(LogLevel level) noexcept {
    constexpr std::array<std::string_view, 5> labels{"off", "error", "warning", "info", "debug"};
    return labels[static_cast<std::size_t>(level)];
}

/// A closed pipe on stderr must not kill the application, and its signal handlers are not ours to change.
void write_without_sigpipe(std::string_view line) noexcept {
    sigset_t pipe_signal;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    sigset_t old_mask;
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &old_mask);
    sigset_t pending;
    sigpending(&pending);

    ssize_t written = 0;
    do {
        written = write(STDERR_FILENO, line.data(), line.size());
    } while (written < 0 && errno == EINTR);

    if (written < 0 && errno == EPIPE && sigismember(&pending, SIGPIPE) == 0) {
        const timespec no_wait{};
        sigtimedwait(&pipe_signal, nullptr, &no_wait);
    }
    pthread_sigmask(SIG_SETMASK, &old_mask, nullptr);
}

}  // namespace

void set_log_level(LogLevel level) noexcept {
    current_level.store(level, std::memory_order_relaxed);
}

bool log_enabled(LogLevel level) noexcept {
    return level != LogLevel::off && level <= current_level.load(std::memory_order_relaxed);
}

void log_line(LogLevel level, std::string_view message) noexcept {
    if (!log_enabled(level)) {
        return;
    }
    const int saved_errno = errno;
    std::array<char, longest_line> line{};
    std::size_t used = 0;
    const fmt::format_int pid(getpid());
    for (const std::string_view part :
         {"deft["sv, std::string_view(pid.data(), pid.size()), "]: "sv, label(level), ": "sv, message}) {
        used += write_printable(std::span(line).subspan(used, line.size() - used - 1), part);
    }
    line[used++] = '\n';

    // write is a cancellation point, and unwinding out of a noexcept function would abort.
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    write_without_sigpipe({line.data(), used});
    pthread_setcancelstate(cancel_state, nullptr);
    errno = saved_errno;
}

void log_formatted(LogLevel level, fmt::string_view format, fmt::format_args args) noexcept {
    // On the stack, since the message may be that memory has run out.
    std::array<char, longest_line> message{};
    try {
        const char* end = fmt::vformat_to_n(message.data(), message.size(), format, args).out;
        log_line(level, {message.data(), static_cast<std::size_t>(end - message.data())});
    } catch (const std::exception&) {
        log_line(level, {format.data(), format.size()});
    }
}

}  // namespace deft
