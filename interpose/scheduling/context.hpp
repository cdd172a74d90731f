#pragma once

#include <memory>

#include "interpose/driver/cuda.hpp"
#include "interpose/profiling/sampler.hpp"
#include "shm/membership.hpp"

namespace deft::scheduling {

class Gpu;

/// What Deft keeps for one CUDA context. The object outlives its context, and serves the next one that gets
/// the same handle.
struct Context {
    Context(Gpu& owner, CUcontext context) : gpu(owner), handle(context) {}

    /// Lets this context's streams reach the process's slot, and sets `slot_address`.
    CUresult register_slot(const shm::Membership& membership);

    void touch_gpu();

    Gpu& gpu;
    CUcontext handle;
    bool primary = false;
    /// Null while there is no such context. Its events are never destroyed: they end with the context.
    std::unique_ptr<profiling::Sampler> sampler;
    /// A registration ends with its context, so each context registers a view of its own.
    shm::SlotPage slot_page;
    CUdeviceptr slot_address = 0;
    CUstream own_stream = nullptr;
    CUevent own_event = nullptr;
};

}  // namespace deft::scheduling
