#pragma once

#include <dlfcn.h>

#include <atomic>

#include "interpose/driver/loader.hpp"

namespace deft::libc {

/// The function of libc, or of another preload, that one of Deft's exports stands before.
template <typename Function>
class Next {
public:
    explicit constexpr Next(const char* name) : name_(name) {}

    /// The first call needs the loader, which is not safe in a signal handler or after vfork. So a
    /// constructor makes that call. Null if this glibc has no such function.
    Function* get() {
        void* function =
            function_.load(std::memory_order_relaxed);  // It points to code, which nobody writes.
        if (function == nullptr) {
            function = loader::find_quietly(RTLD_NEXT, name_);
            function_.store(function, std::memory_order_relaxed);
        }
        return reinterpret_cast<Function*>(function);
    }

private:
    const char* name_;
    std::atomic<void*> function_{nullptr};
};

}  // namespace deft::libc

/// Defines the C function `name`, whatever glibc's headers declare or rename it as.
#define DEFT_EXPORT(Result, name, ...)                                             \
    [[gnu::visibility("default")]] Result exported_##name(__VA_ARGS__) asm(#name); \
    Result exported_##name(__VA_ARGS__)
