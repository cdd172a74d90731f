#include "interpose/lean/stacks.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "interpose/driver/api.hpp"
#include "interpose/lean/growth.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/locked.hpp"
#include "support/per_process.hpp"

namespace deft::lean {
namespace {

struct Shrunk {
    std::size_t full_stack = 0;
    std::optional<CUdevice> primary_of;
};

struct Stacks {
    /// Other threads get a new primary context only once it is lean: a change of limit would spoil a capture.
    std::mutex starting;
    /// No context ends, or gets a limit from the application, while it grows.
    std::mutex growing;
    Locked<std::map<CUcontext, Shrunk>> shrunk;  ///< Taken last.
};

/// Set before `shrunk` is read, and read under its lock, so a context either stays full or is seen and grown.
constinit std::atomic<bool> full_stack_needed{false};

void shrink(CUcontext context, std::optional<CUdevice> primary_of) {
    const driver::Scope scope(context);
    per_process<Stacks>().shrunk.with([&](auto& all) {
        Shrunk& record = all.insert_or_assign(context, Shrunk{0, primary_of}).first->second;
        if (full_stack_needed.load() ||
            driver::get_limit(&record.full_stack, CU_LIMIT_STACK_SIZE) != CUDA_SUCCESS) {
            all.erase(context);
        } else if (const CUresult result = driver::set_limit(CU_LIMIT_STACK_SIZE, 0);
                   result != CUDA_SUCCESS) {
            all.erase(context);
            log(LogLevel::warn, "DEFT_LEAN has no effect: the driver keeps the stack ({})",
                driver::describe(result));
        }
    });
}

void forget(CUcontext context) {
    per_process<Stacks>().shrunk.with([context](auto& all) { all.erase(context); });
}

/// Null if the process is not lean.
Stacks* stacks() {
    Stacks* found = nullptr;
    guarded([&] {
        if (wanted()) {
            driver::resolve_all();
            found = &per_process<Stacks>();
        }
    });
    return found;
}

}  // namespace

bool wanted() {
    bool lean = false;
    guarded([&] { lean = settings_ask_for([](const Options& options) { return options.lean; }); });
    return lean;
}

CUresult need_full_stack(Risk reason) {
    const bool first = !full_stack_needed.exchange(true);
    Stacks* const all = stacks();
    if (all == nullptr) {
        return CUDA_SUCCESS;
    }
    if (first) {
        log(LogLevel::info, "contexts keep their full stack from now on: {}", reason);
    }
    const std::lock_guard lock(all->growing);
    for (const auto& [context, record] : all->shrunk.with([](const auto& shrunk) { return shrunk; })) {
        if (!record.primary_of || driver::primary_is_active(*record.primary_of)) {
            if (const CUresult result = grow_stack(context, record.full_stack); result != CUDA_SUCCESS) {
                log(LogLevel::error,
                    "cannot give a lean context its stack back ({}), and {}; free some device memory or "
                    "unset DEFT_LEAN",
                    driver::describe(result), reason);
                return result;
            }
        }
        forget(context);
    }
    return CUDA_SUCCESS;
}

CUresult create_context(const DriverCall& create, const CUcontext* context) {
    const CUresult result = create();
    if (result == CUDA_SUCCESS && context != nullptr && stacks() != nullptr) {
        guarded([context] { shrink(*context, std::nullopt); });
    }
    return result;
}

CUresult retain_primary(const DriverCall& retain, const CUcontext* context, CUdevice device) {
    Stacks* const all = stacks();
    if (all == nullptr) {
        return retain();
    }
    const std::lock_guard lock(all->starting);
    const bool is_new = !driver::primary_is_active(device);
    const CUresult result = retain();
    if (result == CUDA_SUCCESS && is_new && context != nullptr) {
        guarded([&] { shrink(*context, device); });
    }
    return result;
}

CUresult destroy_context(const DriverCall& destroy, CUcontext context, bool may_survive) {
    Stacks* const all = stacks();
    if (all == nullptr) {
        return destroy();
    }
    // Its record goes first, since another thread's new context may get the same handle.
    const std::lock_guard lock(all->growing);
    auto record = all->shrunk.with([context](auto& shrunk) { return shrunk.extract(context); });
    const CUresult result = destroy();
    if (result != CUDA_SUCCESS || (may_survive && driver::current_context() == context)) {
        all->shrunk.with([&record](auto& shrunk) { shrunk.insert(std::move(record)); });
    }
    return result;
}

CUresult end_primary(const DriverCall& end) {
    Stacks* const all = stacks();
    const auto lock = all != nullptr ? std::unique_lock(all->growing) : std::unique_lock<std::mutex>();
    return end();
}

CUresult set_stack_limit(const DriverCall& set) {
    Stacks* const all = stacks();
    if (all == nullptr) {
        return set();
    }
    const std::lock_guard lock(all->growing);
    const CUresult result = set();
    if (result == CUDA_SUCCESS) {
        forget(driver::current_context());
    }
    return result;
}

CUresult get_stack_limit(const DriverCall& get, std::size_t* limit) {
    Stacks* const all = stacks();
    const std::size_t full_stack = all == nullptr ? 0 : all->shrunk.with([](const auto& shrunk) {
        const auto found = shrunk.find(driver::current_context());
        return found != shrunk.end() ? found->second.full_stack : 0;
    });
    const CUresult result = get();
    if (result == CUDA_SUCCESS && limit != nullptr) {
        *limit = std::max(*limit, full_stack);
    }
    return result;
}

}  // namespace deft::lean
