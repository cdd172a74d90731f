// Contexts under a cap: none starts with an unreadable limit, and one that ends gives its memory back.
#include "interpose/memory/calls.hpp"
#include "interpose/memory/shared_device.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::memory {

bool may_begin_context() {
    bool unreadable = false;
    guarded([&unreadable] {
        unreadable =
            settings_ask_for([](const Options& options) { return options.memory_limit_unreadable; }) &&
            settings().memory_limit_unreadable;
    });
    if (static constinit WarnOnce tell; unreadable) {
        tell.error(
            "CUDA cannot start, since DEFT_MEMORY_LIMIT or DEFT_MEMORY_QUOTA is unreadable; give a size such "
            "as "
            "8GiB or a share such as 25%, or unset it");
    }
    return !unreadable;
}

void context_begins(const contexts::Context& /*context*/) {
    Cap::get(Counting::counted);  // So that the count is 0 from now on, and not unknown.
}

void context_about_to_end(const contexts::Context& context) {
    if (!contexts::closed()) {
        SharedDevice::of(context.device).set_context_ending(true);
    }
}

void context_survived(const contexts::Context& context) {
    if (!contexts::closed()) {
        SharedDevice::of(context.device).set_context_ending(false);
    }
}

void context_ended(const contexts::Context& context) {
    if (Cap* const cap = Cap::get(Counting::counted)) {
        cap->holdings.take_owned_by(context.life.serial());
        SharedDevice::of(context.device).set_context_ending(false);
    }
}

}  // namespace deft::memory
