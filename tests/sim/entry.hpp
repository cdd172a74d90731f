// Declares driver entry points: one macro exports a function and lists it for cuGetProcAddress.
#pragma once

#include <cuda.h>

#include <functional>

namespace deft::sim {

struct DriverFunction {
    const char* name;
    int version;
    bool per_thread;
    const char* symbol;
    void* function;
};

struct Listed {
    explicit Listed(const DriverFunction& entry) noexcept;
};

/// Runs a call's body under the driver's lock, and turns fail() into the call's result.
CUresult run_call(const DriverFunction& entry, const std::function<void()>& body) noexcept;

/// With SIMCUDA_REENTER_DLSYM, looks one of the driver's own symbols up through dlsym. Otherwise null.
void* reenter_dlsym(const char* symbol);

}  // namespace deft::sim

#define SIM_LIST(name, version, per_thread, symbol)                          \
    const DriverFunction entry_##symbol{#name, version, per_thread, #symbol, \
                                        reinterpret_cast<void*>(&::symbol)}; \
    const Listed listed_##symbol(entry_##symbol)

#define SIM_VARIANT(name, version, per_thread, symbol, parameters, ...) \
    SIM_LIST(name, version, per_thread, symbol);                        \
    extern "C" CUresult symbol parameters {                             \
        return run_call(entry_##symbol, [&] __VA_ARGS__);               \
    }

/// `symbol` is what cuGetProcAddress gives for `name` from `version` on.
#define SIM_ENTRY(name, version, symbol, parameters, ...) \
    SIM_VARIANT(name, version, false, symbol, parameters, __VA_ARGS__)

/// The same with a twin, `symbol` + `suffix`, in which stream 0 is the calling thread's own stream.
#define SIM_TWINS(name, version, symbol, suffix, parameters, ...)      \
    SIM_VARIANT(name, version, false, symbol, parameters, __VA_ARGS__) \
    SIM_VARIANT(name, (version) < 7000 ? 7000 : (version), true, symbol##suffix, parameters, __VA_ARGS__)
