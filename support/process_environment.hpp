// `environ`, which Deft changes while other threads may be reading it.
#pragma once

#include <unistd.h>

#include <atomic>

namespace deft {

/// Acquire, for the entries of an array that was just published.
inline char** current_environment() {
    return std::atomic_ref(environ).load(std::memory_order_acquire);
}

/// Acquire, for the text of an entry that was just published. Null at the end.
inline const char* entry_at(const char* const* place) {
    return __atomic_load_n(place, __ATOMIC_ACQUIRE);
}

/// As setenv(), or unsetenv() for a null value, but it never frees the array under another thread's getenv().
void set_variable(const char* name, const char* value);

}  // namespace deft
