// The user events that the program has made and not yet set. While there is one, a command that has not begun
// may be waiting for the very thread that is about to wait for it.
#pragma once

#include <atomic>
#include <unordered_set>

#include "interpose/opencl/api.hpp"
#include "support/locked.hpp"

namespace deft::opencl {

class UserEvents {
public:
    /// Relaxed: a stale value only lengthens or shortens one bounded wait.
    static bool any_unset() { return some_are_unset.load(std::memory_order_relaxed); }

    static void note(cl_event event, bool unset) {
        static auto* const events = new Locked<std::unordered_set<cl_event>>;  // Hooks outlast destructors.
        events->with([&](auto& all) {
            if (unset) {
                all.insert(event);
            } else {
                all.erase(event);
            }
            some_are_unset.store(!all.empty(), std::memory_order_relaxed);
        });
    }

private:
    static inline constinit std::atomic<bool> some_are_unset{false};
};

}  // namespace deft::opencl
