// The state behind DEFT_MEMORY_LIMIT. It shares nothing with the scheduler, so it outlasts a fault there.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "interpose/driver/cuda.hpp"
#include "interpose/memory/budget.hpp"
#include "interpose/memory/holdings.hpp"
#include "support/locked.hpp"

namespace deft::memory {

struct Device {
    Device(CUdevice device, std::uint64_t limit);

    /// Small numbers, which no context's handle is.
    [[nodiscard]] Owner primary() const { return static_cast<Owner>(ordinal) + 1; }

    const CUdevice ordinal;
    Budget budget;
    const std::shared_ptr<Source> graph_memory;
    /// Keeps a retain from coming between a release and the look at its effect. No other lock is ever held
    /// around the application's call.
    std::mutex primary_mutex;
};

struct Pool {
    Device* device = nullptr;
    std::shared_ptr<Source> source;
};

class Cap {
public:
    /// Null if the process has no cap. Never destroyed: hooks run after destructors.
    static Cap* get();

    /// Each is null if the driver rejects the device or context, as it then will the application's call.
    Device* device(CUdevice ordinal);
    Device* device_of(CUcontext context);

    /// Null for the host.
    Device* device_at(const CUmemLocation& location);

    /// What a green context allocates belongs to the primary one.
    Owner owner(CUcontext context, const Device& device);

    Holdings holdings;
    Locked<std::map<CUdevice, Device>> devices;
    Locked<std::map<CUmemoryPool, Pool>> pools;  ///< Only those that take memory from a device.
    Locked<std::set<CUcontext>> created_contexts;
};

/// Makes the call through `accounted(cap, call, args...)`, or directly if the process has no cap.
template <typename Accounted, typename Call, typename... Args>
CUresult through_cap(Accounted accounted, const Call& call, Args... args) {
    try {
        if (Cap* cap = Cap::get()) {
            return accounted(*cap, std::cref(call), args...);
        }
    } catch (const std::exception&) {  // The host is out of memory. Passing the call on would lift the cap.
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return call();
}

}  // namespace deft::memory
