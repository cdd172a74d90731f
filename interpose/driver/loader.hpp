// The dynamic loader as it is without Deft. All of this works before constructors and after destructors,
// and takes no lock of its own: callers may hold the loader's.
#pragma once

#include <link.h>

namespace deft::loader {

using Dlsym = void* (*)(void*, const char*);

/// glibc's dlsym. Called from here, RTLD_NEXT means "after Deft".
Dlsym libc_dlsym();

/// The dlsym that callers would get without Deft: glibc's, or another preload's.
Dlsym next_dlsym();

/// Like dlsym, but a miss leaves nothing for dlerror().
void* find_quietly(void* handle, const char* name);

/// The driver's own definition, if the application has loaded the driver. Deft never loads it.
void* driver_symbol(const char* name);

/// Null if no loaded object holds the address.
const link_map* object_at(const void* address);
const link_map* own_object();

/// Whether the address is in an object whose path has that text.
bool is_in(const void* address, const char* library);

/// What one of Deft's exports stands before: the next definition, or that of a driver that was loaded
/// privately. Its library stays loaded from then on, since callers keep the address.
void* behind_deft(const char* name);

/// For the names that reach dlsym. A sanitizer looks up the C library's functions, strcmp among them, before
/// it can serve a call to one.
[[gnu::always_inline]] constexpr bool begins_with(const char* name, const char* prefix) {
    for (; name != nullptr && *prefix != '\0' && *name == *prefix; ++name) {
        ++prefix;
    }
    return *prefix == '\0';
}

constexpr bool named_like_driver(const char* name) {
    return name != nullptr && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

constexpr bool named_like_nvml(const char* name) {
    return begins_with(name, "nvml");
}

}  // namespace deft::loader
