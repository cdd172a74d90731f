#include "interpose/runtime/settings.hpp"

#include <atomic>

#include "support/process_environment.hpp"

namespace deft {
namespace {

constinit std::atomic<bool> were_read{false};

Options load_and_warn() {
    const LoadedOptions loaded = load_options(current_environment());
    set_log_level(loaded.options.log);
    if (loaded.options.mode != Mode::off) {
        for (const auto* messages : {&loaded.errors, &loaded.config_errors, &loaded.warnings}) {
            for (const std::string& message : *messages) {
                log(LogLevel::warn, "{}", message);
            }
        }
    }
    return loaded.options;
}

const Options* read_settings() {
    were_read = true;
    return new Options(load_and_warn());  // Never freed: hooks run after destructors too.
}

}  // namespace

const Options& settings() {
    static const Options* const options = read_settings();
    return *options;
}

Options settings_so_far() {
    return were_read.load() ? settings() : load_options_silently(current_environment());
}

void warn_of_wrong_settings() {
    if (!were_read.load()) {
        load_and_warn();
    }
}

bool settings_ask_for(bool (*feature)(const Options&)) {
    const auto asks = [feature](const Options& options) {
        return options.mode != Mode::off && feature(options);
    };
    return were_read.load() ? asks(settings()) : asks(settings_so_far());
}

}  // namespace deft
