// Messages on stderr. Logging takes no lock, never throws and keeps errno, so it is safe inside any hook.
#pragma once

#include <fmt/format.h>

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

namespace deft {

enum class LogLevel : std::uint8_t { off, error, warn, info, debug };

void set_log_level(LogLevel level) noexcept;
bool log_enabled(LogLevel level) noexcept;

/// Writes `message` as one line of printable text, cut short if it is very long.
void log_line(LogLevel level, std::string_view message) noexcept;

/// The part of log() that is compiled only once.
void log_formatted(LogLevel level, fmt::string_view format, fmt::format_args args) noexcept;

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) noexcept {
    if (log_enabled(level)) {
        log_formatted(level, format, fmt::make_format_args(args...));
    }
}

/// For trouble that may repeat: the first message is a warning or an error, and later ones show only at level
/// info.
class WarnOnce {
public:
    template <typename... Args>
    void operator()(fmt::format_string<Args...> format, Args&&... args) noexcept {
        log(level_for(LogLevel::warn), format, std::forward<Args>(args)...);
    }

    /// For trouble that fails the application's call.
    template <typename... Args>
    void error(fmt::format_string<Args...> format, Args&&... args) noexcept {
        log(level_for(LogLevel::error), format, std::forward<Args>(args)...);
    }

    [[nodiscard]] bool has_warned() const noexcept { return warned_.load(std::memory_order_relaxed); }

private:
    LogLevel level_for(LogLevel first) noexcept {
        return warned_.exchange(true, std::memory_order_relaxed) ? LogLevel::info : first;
    }

    std::atomic<bool> warned_{false};
};

}  // namespace deft
