#pragma once

#include <atomic>

#include "interpose/driver/cuda.hpp"
#include "interpose/profiling/sampler.hpp"
#include "interpose/runtime/contexts.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduling {

class Gpu;

/// What Deft keeps for one CUDA context. The object outlives its context, since a held launch may still point
/// to it, and serves a later one of the same kind. Its stream and events end with the context.
struct Context {
    Context(Gpu& owner, const contexts::Context& known, profiling::Durations& durations)
        : gpu(owner), kind(known.kind), sampler(durations) {}

    /// Makes all that Deft needs in the context, now, since later it could wait behind the application's
    /// kernels. Returns the result of letting its streams reach the process's slot.
    CUresult set_up(const contexts::Context& known, const shm::Membership& membership);
    void destroy_handles();

    /// Gives the GPU a moment of work, so that the driver switches to this context.
    void touch_gpu();

    Gpu& gpu;
    const contexts::Kind kind;
    // Written under the GPU's lock for contexts.
    CUcontext handle = nullptr;
    contexts::Life life;
    bool ready = false;

    profiling::Sampler sampler;
    /// Where its streams see the slot, or 0. Relaxed: a launch comes after the set-up of its context.
    std::atomic<CUdeviceptr> slot_address{0};

private:
    /// A registration ends with its context, so each context registers a view of its own.
    shm::SlotPage slot_page_;
    CUstream own_stream_ = nullptr;
    CUevent own_event_ = nullptr;
};

}  // namespace deft::scheduling
