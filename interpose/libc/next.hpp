#pragma once

#include <dlfcn.h>

#include <atomic>

#include "interpose/driver/loader.hpp"

namespace deft::libc {

/// The function of libc, or of another preload, that one of Deft's exports stands before.
template <typename Function>
class Next {
public:
    /// `version` is the default one of a function that glibc has in several which behave differently.
    explicit constexpr Next(const char* name, const char* version = nullptr)
        : name_(name), version_(version) {}

    /// The first call needs the loader, which is not safe in a signal handler or after vfork. So a
    /// constructor makes that call. Null if this glibc has no such function.
    Function* get() {
        void* function =
            function_.load(std::memory_order_relaxed);  // It points to code, which nobody writes.
        if (function == nullptr) {
            function = find();
            function_.store(function, std::memory_order_relaxed);
        }
        return reinterpret_cast<Function*>(function);
    }

private:
    [[nodiscard]] void* find() const {
        void* const next = loader::find_quietly(RTLD_NEXT, name_);
        if (version_ == nullptr) {
            return next;
        }
        // Before glibc 2.36, RTLD_NEXT gives the oldest version. dlvsym alone would pass over another
        // preload.
        void* const wanted = ::dlvsym(RTLD_NEXT, name_, version_);
        if (wanted == nullptr) {
            ::dlerror();  // This architecture has only a later version. The application must not see the
                          // miss.
            return next;
        }
        return loader::object_at(wanted) == loader::object_at(next) ? wanted : next;
    }

    const char* name_;
    const char* version_;
    std::atomic<void*> function_{nullptr};
};

}  // namespace deft::libc

/// Defines the C function `name`, whatever glibc's headers declare or rename it as.
#define DEFT_EXPORT(Result, name, ...)                                             \
    [[gnu::visibility("default")]] Result exported_##name(__VA_ARGS__) asm(#name); \
    Result exported_##name(__VA_ARGS__)
