// Contexts under a cap: none starts with an unreadable limit, and one that ends gives its memory back.
#include <atomic>
#include <vector>

#include "interpose/memory/admission.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::memory {
namespace {

constexpr CUresult unreadable_limit = CUDA_ERROR_INVALID_VALUE;

bool may_start() {
    static constinit std::atomic<bool> told{false};
    if (settings().memory_limit_unreadable && !told.exchange(true)) {
        log(LogLevel::error,
            "CUDA cannot start, since DEFT_MEMORY_LIMIT is unreadable; give a size such as "
            "8GiB or a share such as 25%, or unset it");
    }
    return !settings().memory_limit_unreadable;
}

/// `ended` says, after a call that succeeded, whether the context is gone.
template <typename Ended>
CUresult end_context(Cap& cap, const DriverCall& call, CUcontext context, Ended ended) {
    auto known = cap.created_contexts.with([context](auto& all) { return all.extract(context); });
    if (known.empty()) {
        return call();
    }
    Holdings::Taken taken = cap.holdings.take_owned_by(id_of(context));
    const CUresult result = call();
    if (result != CUDA_SUCCESS || !ended()) {
        cap.holdings.put_back(std::move(taken));
        cap.created_contexts.with([&known](auto& all) { all.insert(std::move(known)); });
    }
    return result;
}

template <typename Action>
CUresult with_primary(Cap& cap, const DriverCall& call, CUdevice ordinal, Action action) {
    Device* const device = cap.device(ordinal);
    if (device == nullptr) {
        return call();
    }
    const std::lock_guard lock(device->primary_mutex);
    return action(*device);
}

void forget_primary_if_gone(Cap& cap, const Device& device) {
    unsigned flags = 0;
    int active = 1;
    if (driver::primary_context_state(device.ordinal, &flags, &active) == CUDA_SUCCESS && active == 0) {
        cap.holdings.take_owned_by(device.primary());
    }
}

}  // namespace

CUresult create_context(Cap& cap, const DriverCall& call, CUcontext* context) {
    const CUresult result = may_start() ? call() : unreadable_limit;
    if (result == CUDA_SUCCESS && context != nullptr) {
        cap.created_contexts.with([context](auto& all) { all.insert(*context); });
    }
    return result;
}

CUresult destroy_context(Cap& cap, const DriverCall& call, CUcontext context) {
    return end_context(cap, call, context, [] { return true; });
}

// It takes only the current context, which stays current unless this was its last user.
CUresult detach_context(Cap& cap, const DriverCall& call, CUcontext context) {
    return end_context(cap, call, context, [context] { return driver::current_context() != context; });
}

// It may have held the last reference to its device's primary context.
CUresult destroy_green_context(Cap& cap, const DriverCall& call) {
    std::vector<Device*> devices;
    cap.devices.with([&devices](auto& all) {
        for (auto& [ordinal, device] : all) {
            devices.push_back(&device);
        }
    });
    const CUresult result = call();
    for (Device* device : devices) {
        const std::lock_guard lock(device->primary_mutex);
        forget_primary_if_gone(cap, *device);
    }
    return result;
}

CUresult retain_primary(Cap& cap, const DriverCall& call, CUdevice ordinal) {
    return may_start() ? with_primary(cap, call, ordinal, [&call](const Device&) { return call(); })
                       : unreadable_limit;
}

CUresult release_primary(Cap& cap, const DriverCall& call, CUdevice ordinal) {
    return with_primary(cap, call, ordinal, [&](const Device& device) {
        const CUresult result = call();
        forget_primary_if_gone(cap, device);
        return result;
    });
}

CUresult reset_primary(Cap& cap, const DriverCall& call, CUdevice ordinal) {
    return with_primary(cap, call, ordinal, [&](const Device& device) {
        return give_back(cap, call, cap.holdings.take_owned_by(device.primary()));
    });
}

}  // namespace deft::memory
