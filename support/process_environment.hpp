// `environ`, which Deft changes while other threads may be reading it.
#pragma once

#include <unistd.h>

#include <atomic>

namespace deft {

/// Acquire, for the entries of an array that was just published.
inline char** current_environment() {
    return std::atomic_ref(environ).load(std::memory_order_acquire);
}

/// As setenv(), or unsetenv() for a null value, but it never frees the array under another thread's getenv().
void set_variable(const char* name, const char* value);

}  // namespace deft
