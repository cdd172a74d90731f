#include "support/log.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <span>

#include "support/quiet_write.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

using namespace std::string_view_literals;

// Below PIPE_BUF, so the lines of processes that share a pipe never interleave.
constexpr std::size_t longest_line = 2048;
// Short enough that a thread which logs does not miss its heartbeat.
constexpr std::chrono::milliseconds longest_wait{50};

constinit std::atomic<LogLevel> current_level{LogLevel::warn};

std::string_view label(LogLevel level) noexcept {
    constexpr std::array<std::string_view, 5> labels{"off", "error", "warning", "info", "debug"};
    return labels[static_cast<std::size_t>(level)];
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
    std::array<char, longest_line> line{};
    std::size_t used = 0;
    const fmt::format_int pid(getpid());
    for (const std::string_view part :
         {"deft["sv, std::string_view(pid.data(), pid.size()), "]: "sv, label(level), ": "sv, message}) {
        used += write_printable(std::span(line).subspan(used, line.size() - used - 1), part);
    }
    line[used++] = '\n';
    write_to_stderr({line.data(), used}, longest_wait);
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
