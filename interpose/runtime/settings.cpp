#include "interpose/runtime/settings.hpp"

#include <atomic>
#include <memory>

#include "interpose/nvtx/injection.hpp"
#include "interpose/runtime/copies.hpp"
#include "support/process_environment.hpp"

namespace deft {
namespace {

/// Not a static local, whose lock would be held while the name service looks up the user's groups. That may
/// wait for the loader's lock, or for a server. Release and acquire, for what it points to.
constinit std::atomic<const Options*> fixed{nullptr};

LoadedOptions load() {
    LoadedOptions loaded = load_options(current_environment());
    loaded.options = for_this_copy(loaded.options);
    set_log_level(loaded.options.log);
    if (!nvtx::offer_injection(loaded.options)) {
        loaded.options.request = {};
        loaded.warnings.emplace_back(
            "using DEFT_REQUEST=auto, since NVTX serves one tool and NVTX_INJECTION64_PATH names another; a "
            "gap "
            "such as gap:5ms works beside a profiler");
    }
    return loaded;
}

void warn_of(const LoadedOptions& loaded) {
    if (loaded.options.mode != Mode::off) {
        for (const auto* messages :
             {&loaded.errors, &loaded.config_errors, &loaded.warnings, &loaded.overruled}) {
            for (const std::string& message : *messages) {
                log(LogLevel::warn, "{}", message);
            }
        }
    }
}

/// Threads that race here each read the settings, and all take those of the first to finish.
const Options& fix_settings() {
    const LoadedOptions loaded = load();
    auto made = std::make_unique<const Options>(loaded.options);
    if (const Options* first = nullptr; !fixed.compare_exchange_strong(first, made.get())) {
        return *first;
    }
    warn_of(loaded);
    return *made.release();  // Never freed: hooks run after destructors too.
}

}  // namespace

const Options& settings() {
    const Options* const options = fixed.load(std::memory_order_acquire);
    return options != nullptr ? *options : fix_settings();
}

Options settings_so_far() {
    return fixed.load() != nullptr ? settings() : for_this_copy(load_options_silently(current_environment()));
}

void warn_of_wrong_settings() {
    if (fixed.load() == nullptr) {
        warn_of(load());
    }
}

bool settings_ask_for(bool (*feature)(const Options&)) {
    const auto asks = [feature](const Options& options) {
        return options.mode != Mode::off && feature(options);
    };
    return fixed.load() != nullptr ? asks(settings()) : asks(settings_so_far());
}

}  // namespace deft
