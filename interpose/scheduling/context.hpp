#pragma once

#include <atomic>

#include "interpose/driver/cuda.hpp"
#include "interpose/profiling/sampler.hpp"
#include "shm/membership.hpp"

namespace deft::scheduling {

class Gpu;

/// On all GPUs.
inline constinit std::atomic<unsigned> contexts_ended{0};

/// What Deft keeps for one CUDA context. The object outlives its context, since a held launch may still point
/// to it, and serves the next one that gets the same handle. Its stream and events end with the context.
struct Context {
    Context(Gpu& owner, CUcontext context, profiling::Durations& durations)
        : gpu(owner), handle(context), sampler(durations) {}

    /// Makes all that Deft needs in the context, now, since later it could wait behind the application's
    /// kernels. Returns the result of letting its streams reach the process's slot.
    CUresult set_up(const shm::Membership& membership);

    /// Gives the GPU a moment of work, so that the driver switches to this context.
    void touch_gpu();

    Gpu& gpu;
    CUcontext handle;
    // Under the GPU's lock for contexts.
    bool ready = false;
    bool independent = false;  ///< It does not end with the primary context, as a green one does.

    profiling::Sampler sampler;
    /// Where its streams see the slot, or 0. Relaxed: a launch comes after the set-up of its context.
    std::atomic<CUdeviceptr> slot_address{0};
    /// Advances when the context ends, so that others can tell that their handles went with it.
    std::atomic<unsigned> generation{0};

private:
    /// A registration ends with its context, so each context registers a view of its own.
    shm::SlotPage slot_page_;
    CUstream own_stream_ = nullptr;
    CUevent own_event_ = nullptr;
};

}  // namespace deft::scheduling
