#include "interpose/driver/loader.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <initializer_list>

namespace deft::loader {
namespace {

/// Threads that race here find the same value. A function-local static would take a lock instead.
template <typename Find>
void* cached(std::atomic<void*>& cache, Find find) {
    void* value = cache.load(std::memory_order_acquire);
    if (value == nullptr) {
        value = find();
        if (value != nullptr) {
            cache.store(value, std::memory_order_release);
        }
    }
    return value;
}

void* quietly(void* result) {
    if (result == nullptr) {
        ::dlerror();
    }
    return result;
}

}  // namespace

Dlsym libc_dlsym() {
    static constinit std::atomic<void*> cache{nullptr};
    return reinterpret_cast<Dlsym>(cached(cache, []() -> void* {
        // The first versions on x86-64 and on aarch64, then the one that all have since glibc 2.34.
        for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.34"}) {
            if (void* found = quietly(::dlvsym(RTLD_NEXT, "dlsym", version))) {
                return found;
            }
        }
        return nullptr;
    }));
}

Dlsym next_dlsym() {
    static constinit std::atomic<void*> cache{nullptr};
    return reinterpret_cast<Dlsym>(cached(cache, [] { return find_quietly(RTLD_NEXT, "dlsym"); }));
}

void* find_quietly(void* handle, const char* name) {
    return quietly(libc_dlsym()(handle, name));
}

void* driver_symbol(const char* name) {
    // Never closed: Deft's threads may be inside the driver when the application unloads it.
    static constinit std::atomic<void*> cache{nullptr};
    void* handle = cached(cache, [] { return quietly(::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)); });
    return handle == nullptr ? nullptr : find_quietly(handle, name);
}

const link_map* object_at(const void* address) {
    Dl_info info{};
    void* object = nullptr;
    return ::dladdr1(address, &info, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(object)
                                                                    : nullptr;
}

const link_map* own_object() {
    return object_at(reinterpret_cast<void*>(&own_object));
}

bool is_in(const void* address, const char* library) {
    const link_map* const object = object_at(address);
    return object != nullptr && std::strstr(object->l_name, library) != nullptr;
}

void* behind_deft(const char* name) {
    if (void* const next = find_quietly(RTLD_NEXT, name)) {
        if (const link_map* const library = object_at(next)) {
            quietly(::dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD));
        }
        return next;
    }
    if (driver_symbol("cuInit") != nullptr) {
        return driver_symbol(name);
    }
    // A plugin's own stub of that name, which loads the driver, is hidden by the export.
    for (const link_map* plugin = own_object()->l_next; plugin != nullptr; plugin = plugin->l_next) {
        void* const handle = quietly(::dlopen(plugin->l_name, RTLD_LAZY | RTLD_NOLOAD));
        if (handle == nullptr) {
            continue;
        }
        if (void* const stub = find_quietly(handle, name); stub != nullptr && object_at(stub) == plugin) {
            return stub;
        }
        ::dlclose(handle);
    }
    return nullptr;
}

}  // namespace deft::loader
