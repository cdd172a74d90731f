// How an application's lookups are led to Deft's hooks, and the hooks on to the driver.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "interpose/driver/cuda.hpp"
#include "interpose/runtime/call_counter.hpp"

namespace deft::routing {

/// Each hook has an entry for each thing that it can stand in for. One entry with one target would loop as
/// soon as another interposer, called by Deft, looked the driver's function up through Deft.
enum class Route : std::uint8_t {
    exported,  ///< The symbol. Goes on to the next definition, or to a driver that was loaded privately.
    driver,    ///< Stands in for the driver's own function.
    foreign,   ///< Stands in for whatever else a lookup gave, such as another interposer's wrapper.
};
inline constexpr std::size_t route_count = 3;

struct Hook {
    const char* symbol;
    const char* name;  ///< As cuGetProcAddress knows it.
    int version;
    bool per_thread;
    runtime::Obstacle obstacle;
    void* (*entry)(Route);
    /// Null until first needed. Relaxed: they point to code, which nobody writes.
    std::array<std::atomic<void*>, route_count> targets{};

    std::atomic<void*>& target(Route route) { return targets[static_cast<std::size_t>(route)]; }
};

/// Set by dlopen. The thread's next dlsym clears it, and looks at the imports of the new libraries.
inline constinit thread_local bool has_loaded_library = false;

/// Constant-initialised, so hooks work before constructors have run.
std::span<Hook> all_hooks();

Hook* find_hook(const char* symbol);

/// Finds the target of the exported route; null if there is no driver.
void* resolve_export(Hook& hook);

/// The entry to hand out in place of `function`, which has the hook's signature.
void* stand_in_for(Hook& hook, void* function);

/// The real cuGetProcAddress, of either version, for further questions.
struct GetProcAddress {
    PFN_cuGetProcAddress_v11030 without_status = nullptr;
    PFN_cuGetProcAddress_v12000 with_status = nullptr;
};

/// What to hand out in place of the driver's answer `function` to a query for `name` at `version`.
void* route_lookup(const GetProcAddress& get_proc_address, const char* name, int version, void* function);

}  // namespace deft::routing
