// The state behind caps and quotas, and behind the count of allocations that reservations and `deft top` use.
// It shares nothing with the scheduler, so it outlasts a fault there.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "interpose/driver/cuda.hpp"
#include "interpose/memory/budget.hpp"
#include "interpose/memory/holdings.hpp"
#include "support/locked.hpp"

namespace deft::memory {

class SharedDevice;

struct Device {
    Device(SharedDevice& with_others, std::uint64_t limit);

    /// From now on remeasure() has work to do, if others rely on this process's figures.
    void note_use_of_source() const;

    SharedDevice& shared;
    Budget budget;
    const std::shared_ptr<Source> graph_memory;
};

struct Pool {
    Device* device = nullptr;
    std::shared_ptr<Source> source;  ///< Null for a pool of managed memory that is on no device.
};

/// What a call means to the count of allocations.
enum class Counting : std::uint8_t {
    counted,     ///< It is followed even without a cap, under one that has no limit.
    ignored,     ///< Only a cap, a quota or a reservation needs it.
    uncountable  ///< Its memory is too costly to follow without one of those, or may not be on the device.
};

/// What the application has allocated. Empty once it has made an uncountable call. Makes no CUDA call.
std::optional<std::uint64_t> allocated_on(CUdevice device);
std::optional<std::uint64_t> allocated_on(const SharedDevice& device);

/// After a call at which pools or graphs may have given memory back, so that other processes can have it. It
/// costs next to nothing without a quota or a request.
void remeasure();

class Cap {
public:
    /// Null if such a call need not be followed, as at exit and in a child. Never destroyed: hooks run after
    /// destructors.
    static Cap* get(Counting counting);

    /// Call when the host had no memory to follow a call. True if the call must fail, since letting it pass
    /// would lift a limit. Otherwise the count stops, with a warning.
    static bool fails_without_host_memory();

    /// Each is null if the driver rejects the device or context, as it then will the application's call.
    Device* device(CUdevice ordinal);
    Device* device_of(CUcontext context);

    /// Makes no CUDA call.
    Device& device(SharedDevice& shared);

    /// Null until device() has been asked for it. Makes no CUDA call.
    Device* known_device(CUdevice ordinal);
    Device* known_device(const SharedDevice& shared);

    /// Null for the host.
    Device* device_at(const CUmemLocation& location);

    Holdings holdings;
    Locked<std::map<const SharedDevice*, Device>> devices;
    Locked<std::map<CUmemoryPool, Pool>> pools;  ///< Only those whose memory can be on a device.

protected:
    explicit Cap(bool limited) : limited_(limited) {}

private:
    bool limited_;
};

/// Makes the call through `accounted(cap, call, args...)`, or directly if it need not be followed.
/// `accounted` may throw only before it has made a call that takes or frees memory.
template <typename Accounted, typename Call, typename... Args>
CUresult through_cap(Counting counting, Accounted accounted, const Call& call, Args... args) {
    try {
        if (Cap* cap = Cap::get(counting)) {
            return accounted(*cap, std::cref(call), args...);
        }
    } catch (const std::exception&) {
        if (Cap::fails_without_host_memory()) {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    return call();
}

}  // namespace deft::memory
