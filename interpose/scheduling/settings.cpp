#include "interpose/scheduling/settings.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>

namespace deft {
namespace {

constinit std::atomic<bool> were_read{false};

const Options* read_settings() {
    were_read = true;
    const LoadedOptions loaded = load_options(environ);
    set_log_level(loaded.options.log);
    if (loaded.options.mode != Mode::off) {
        for (const std::string& error : loaded.errors) {
            const bool has_default = !error.starts_with("DEFT_MEMORY_LIMIT");
            log(LogLevel::warn, "{}{}", error, has_default ? "; using the default" : "");
        }
        for (const std::string& error : loaded.config_errors) {
            log(LogLevel::warn, "{}", error);
        }
        for (const std::string& warning : loaded.warnings) {
            log(LogLevel::warn, "{}", warning);
        }
    }
    return new Options(loaded.options);  // Never freed: hooks run after destructors too.
}

}  // namespace

const Options& settings() {
    static const Options* const options = read_settings();
    return *options;
}

bool settings_are_read() {
    return were_read.load();
}

void give_up(const char* reason) noexcept {
    if (!passing_through.exchange(true) && log_enabled(LogLevel::warn)) {
        std::array<char, 512> line{};  // The fault may be a lack of memory.
        std::snprintf(line.data(), line.size(), "%s; this process runs on without scheduling", reason);
        log_line(LogLevel::warn, line.data());
    }
}

}  // namespace deft
