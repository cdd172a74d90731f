#include "interpose/routing/routes.hpp"

#include <cstring>

#include "interpose/driver/loader.hpp"
#include "interpose/graphs/unseen_updates.hpp"
#include "interpose/routing/trampolines.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/relaxed.hpp"

namespace deft::routing {
namespace {

void* ask_for(const GetProcAddress& get_proc_address, const Hook& hook) {
    const cuuint64_t flags =
        hook.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_DEFAULT;
    void* function = nullptr;
    CUdriverProcAddressQueryResult status{};
    const CUresult result =
        get_proc_address.with_status != nullptr
            ? get_proc_address.with_status(hook.name, &function, hook.version, flags, &status)
            : get_proc_address.without_status(hook.name, &function, hook.version, flags);
    return result == CUDA_SUCCESS ? function : nullptr;
}

void warn_of_unknown_version(const char* name, int version) {
    static constinit WarnOnce warn;
    guarded([&] {
        if (settings().mode != Mode::off) {
            warn(
                "{} of CUDA version {} is newer than this Deft, so its calls are not scheduled; upgrade Deft",
                name, version);
        }
    });
}

}  // namespace

Hook* find_hook(const char* symbol) {
    if (loader::named_like_driver(symbol)) {
        for (Hook& hook : all_hooks()) {
            if (std::strcmp(hook.symbol, symbol) == 0) {
                return &hook;
            }
        }
    }
    return nullptr;
}

void* resolve_export(Hook& hook) {
    void* const next = loader::behind_deft(hook.symbol);
    hook.target(Route::exported).store(next, relaxed);
    return next;
}

void* stand_in_for(Hook& hook, void* function) {
    if (function == hook.entry(Route::driver) || function == hook.entry(Route::foreign)) {
        return function;
    }
    const Route route = function == loader::driver_symbol(hook.symbol) ? Route::driver : Route::foreign;
    // A target never changes, since an entry that was handed out must keep its meaning.
    void* target = nullptr;
    hook.target(route).compare_exchange_strong(target, function, relaxed);
    if (target != nullptr && target != function) {
        graphs::note_unhooked(hook.name);
        return trampoline_to(hook.name, function);
    }
    return hook.entry(route);
}

void* route_lookup(const GetProcAddress& get_proc_address, const char* name, int version, void* function) {
    // The driver itself says which of its functions it gave: the one for which it gives the same address. So
    // its rules for versions and flags are not repeated here, and a signature from the future is never
    // mistaken.
    bool older_version_hooked = false;
    for (Hook& hook : all_hooks()) {
        if (std::strcmp(hook.name, name) == 0) {
            if (ask_for(get_proc_address, hook) == function) {
                return stand_in_for(hook, function);
            }
            older_version_hooked = older_version_hooked || hook.version < version;
        }
    }
    // Since CUDA 12, the name cuGraphInstantiate may stand for another function.
    Hook* const alias =
        std::strcmp(name, "cuGraphInstantiate") == 0 ? find_hook("cuGraphInstantiateWithFlags") : nullptr;
    if (alias != nullptr && ask_for(get_proc_address, *alias) == function) {
        return stand_in_for(*alias, function);
    }
    graphs::note_unhooked(name);
    if (older_version_hooked) {
        warn_of_unknown_version(name, version);
    }
    return trampoline_to(name, function);
}

}  // namespace deft::routing
