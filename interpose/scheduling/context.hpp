#pragma once

#include <atomic>

#include "interpose/driver/cuda.hpp"
#include "interpose/runtime/contexts.hpp"
#include "interpose/scheduling/sampler.hpp"
#include "scheduler/member.hpp"

namespace deft::scheduling {

class Gpu;

/// Where a context's streams see the words of a gate. Each is 0 if they cannot.
struct GateAddresses {
    CUdeviceptr gate = 0;
    CUdeviceptr reports = 0;

    bool operator==(const GateAddresses&) const = default;
};

/// What Deft keeps for one CUDA context. The object outlives its context, since a held launch may still point
/// to it, and serves a later one of the same kind. Its stream and events end with the context.
class Context {
public:
    Context(Gpu& owner, contexts::Kind its_kind);

    /// Makes all that Deft needs in the context, now, since later it could wait behind the application's
    /// kernels.
    void set_up();
    /// For a context whose streams and events would outlive it.
    void destroy_handles();
    /// For one that has ended.
    void forget_handles();

    /// Relaxed: the driver orders the registration before any later launch.
    [[nodiscard]] GateAddresses addresses() const {
        return {gate_.load(std::memory_order_relaxed), reports_.load(std::memory_order_relaxed)};
    }

    /// The process's gate has moved, or its page may have been cut off the table. Work that waits at the old
    /// one is let through, and there are no more gates until renew_gate().
    void abandon_gate();
    [[nodiscard]] bool lacks_gate() const { return gate_abandoned_.load(); }
    /// Call only while the process has no work on the GPU, since a registration may wait for that.
    void renew_gate();

    /// Gives the GPU a moment of work, so that the driver switches to this context.
    void switch_in();

    Gpu& gpu;
    const contexts::Kind kind;
    // Written under the lock of the ContextSet.
    CUcontext handle = nullptr;
    contexts::Life life;
    bool in_use = false;

    Sampler sampler;

private:
    void register_gate();

    // A registration ends with its context, so each context registers views of its own.
    shm::PageView gate_view_;
    unsigned gate_view_rejoins_ = 0;
    shm::PageView reports_view_;
    std::atomic<CUdeviceptr> gate_{0};
    std::atomic<CUdeviceptr> reports_{0};
    std::atomic<bool> gate_abandoned_{false};

    std::atomic<CUstream> own_stream_{nullptr};
    std::atomic<CUevent> own_event_{nullptr};
};

}  // namespace deft::scheduling
