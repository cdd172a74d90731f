// Hooks on the functions of libraries other than the driver, such as cuBLAS.
//
// Deft exports none of these, so the loader binds every caller just as it does without Deft: scopes, symbol
// versions and weak imports keep their meaning, and no library is loaded or kept loaded. Deft then swaps the
// address that a caller got, in its import slot or from dlsym, for an entry that is tied to that very
// address.
//
// A caller is left as it is wherever its definition is in doubt, so a feature must bear calls that it misses:
// - those from the library's own files, and those that another interposer takes;
// - those through RTLD_NEXT, dlvsym, or RTLD_DEFAULT if the library is not in the global scope;
// - those through a lazy import, if several definitions are loaded when Deft looks at it;
// - those that come before Deft's constructor, or between a dlopen and that thread's next dlsym.
//
// To hook a library, make an array of library_hook() rows, and add a line to `libraries` in
// library_hooks.cpp.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>

namespace deft::routing {

/// How many definitions one handler can stand before, such as those of cuBLAS 12 and 13.
inline constexpr std::size_t most_definitions = 4;

struct LibraryHook {
    const char* symbol;
    std::array<void*, most_definitions> (*entries)();
    /// What each entry stands for. Set once. Relaxed: they point to code, which nobody writes.
    std::span<std::atomic<void*>, most_definitions> targets;
};

template <auto Handler>
struct LibraryEntries;

template <typename Result, typename... Args, Result (*Handler)(Result (*)(Args...), Args...)>
struct LibraryEntries<Handler> {
    static inline constinit std::array<std::atomic<void*>, most_definitions> targets{};

    template <std::size_t Index>
    static Result enter(Args... args) {
        void* const target = targets[Index].load(std::memory_order_relaxed);
        return Handler(reinterpret_cast<Result (*)(Args...)>(target), args...);
    }

    static std::array<void*, most_definitions> entries() {
        return {reinterpret_cast<void*>(&enter<0>), reinterpret_cast<void*>(&enter<1>),
                reinterpret_cast<void*>(&enter<2>), reinterpret_cast<void*>(&enter<3>)};
    }
};

/// `Handler` is a function that takes the caller's own definition, and then that function's arguments. Each
/// symbol needs a handler of its own, which lets no exception of Deft's out.
template <auto Handler>
constexpr LibraryHook library_hook(const char* symbol) {
    return {symbol, &LibraryEntries<Handler>::entries, LibraryEntries<Handler>::targets};
}

/// Hooks the imports of the objects that were loaded since the last call. It waits for the loader's lock.
void hook_new_imports();

/// What to answer a dlsym with, or null if Deft has no part in that lookup.
void* library_stand_in(void* handle, const char* symbol, const void* caller);

}  // namespace deft::routing
