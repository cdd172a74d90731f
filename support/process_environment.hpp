// `environ`, which placement replaces while other threads may be reading it.
#pragma once

#include <unistd.h>

#include <atomic>

namespace deft {

/// Acquire, for the entries of an array that was just published.
inline char** current_environment() {
    return std::atomic_ref(environ).load(std::memory_order_acquire);
}

/// Release, so that no getenv finds the array before its entries.
inline void publish_environment(char** entries) {
    std::atomic_ref(environ).store(entries, std::memory_order_release);
}

}  // namespace deft
