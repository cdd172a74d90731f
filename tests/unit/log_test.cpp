#include "support/log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "tests/unit/catch.hpp"

namespace deft {
namespace {

/// Points stderr at a pipe while it lives.
class PipedStderr {
public:
    PipedStderr() {
        REQUIRE(pipe2(ends_.data(), O_NONBLOCK) == 0);
        dup2(ends_[1], STDERR_FILENO);
    }

    ~PipedStderr() {
        dup2(saved_, STDERR_FILENO);
        for (const int fd : {saved_, ends_[0], ends_[1]}) {
            close(fd);
        }
        set_log_level(LogLevel::warn);
    }

    std::string take() {
        std::string text(16384, '\0');
        text.resize(static_cast<std::size_t>(std::max<ssize_t>(read(ends_[0], text.data(), text.size()), 0)));
        return text;
    }

    void close_reader() { close(std::exchange(ends_[0], -1)); }

private:
    int saved_ = dup(STDERR_FILENO);
    std::array<int, 2> ends_{};
};

TEST_CASE("A message is one line with the PID and the level") {
    PipedStderr output;
    log(LogLevel::warn, "{} and {}", "two\nlines\x1b[0m", 3);
    CHECK(output.take() == fmt::format("deft[{}]: warning: two\\x0alines\\x1b[0m and 3\n", getpid()));
}

TEST_CASE("Messages beyond the log level are dropped") {
    PipedStderr output;
    log(LogLevel::info, "hidden");
    CHECK(output.take().empty());
    set_log_level(LogLevel::info);
    log(LogLevel::info, "shown");
    CHECK(output.take().ends_with("info: shown\n"));
    set_log_level(LogLevel::off);
    log_line(LogLevel::error, "hidden");
    CHECK(output.take().empty());
}

TEST_CASE("Repeated trouble is a warning the first time, and information afterwards") {
    PipedStderr output;
    static constinit WarnOnce warn_once;
    warn_once("try {}", 1);
    CHECK(output.take().ends_with("warning: try 1\n"));
    warn_once("try {}", 2);
    CHECK(output.take().empty());
    set_log_level(LogLevel::info);
    warn_once("try {}", 3);
    CHECK(output.take().ends_with("info: try 3\n"));
}

TEST_CASE("A long message is cut to one atomic write") {
    PipedStderr output;
    log(LogLevel::error, "{}", std::string(10000, 'x'));
    const std::string line = output.take();
    CHECK(line.size() <= PIPE_BUF);
    CHECK(line.ends_with("xx\n"));
}

TEST_CASE("A signal that the application had pending outlasts a failed message") {
    PipedStderr output;
    output.close_reader();
    sigset_t pipe_signal;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, nullptr);
    std::raise(SIGPIPE);
    log_line(LogLevel::error, "nobody reads this");
    const timespec no_wait{};
    const int pending = sigtimedwait(&pipe_signal, nullptr, &no_wait);
    pthread_sigmask(SIG_UNBLOCK, &pipe_signal, nullptr);
    CHECK(pending == SIGPIPE);
}

TEST_CASE("Messages are dropped while nobody reads a full pipe, and come again once there is room") {
    PipedStderr output;
    const std::string page(4096, 'x');
    while (write(STDERR_FILENO, page.data(), page.size()) > 0) {
    }
    fcntl(STDERR_FILENO, F_SETFL, 0);  // From here on, a plain write would never return.
    for (int message = 0; message < 10'000; ++message) {
        log_line(LogLevel::error, "dropped");
    }
    for (std::string text = output.take(); !text.empty(); text = output.take()) {
        CHECK(text.find_first_not_of('x') == std::string::npos);
    }
    log_line(LogLevel::error, "shown");
    CHECK(output.take().ends_with("error: shown\n"));
}

TEST_CASE("Logging to a closed pipe raises no signal and keeps errno and the signal mask") {
    PipedStderr output;
    output.close_reader();
    const auto old_handler = std::signal(SIGPIPE, SIG_DFL);  // A stray SIGPIPE now ends the test run.
    errno = EDOM;
    log_line(LogLevel::error, "nobody reads this");
    const int errno_after = errno;
    std::signal(SIGPIPE, old_handler);

    CHECK(errno_after == EDOM);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    CHECK(sigismember(&blocked, SIGPIPE) == 0);
}

}  // namespace
}  // namespace deft
