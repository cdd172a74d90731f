#pragma once

#include <atomic>

#include "interpose/driver/cuda.hpp"
#include "interpose/profiling/sampler.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduling {

class Gpu;

/// What Deft keeps for one CUDA context. The object outlives its context, since a held launch may still point
/// to it, and serves the next one that gets the same handle. Its stream and events end with the context.
struct Context {
    Context(Gpu& owner, CUcontext context, profiling::Durations& durations)
        : gpu(owner), handle(context), sampler(context, durations) {}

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
    std::atomic<unsigned> generation{0};  ///< Advances when the context ends.

private:
    /// A registration ends with its context, so each context registers a view of its own.
    shm::SlotPage slot_page_;
    CUstream own_stream_ = nullptr;
    CUevent own_event_ = nullptr;
};

/// Tells whether handles that were made in a context have ended with it.
class ContextLife {
public:
    ContextLife() = default;
    explicit ContextLife(const Context& context)
        : context_(&context), generation_(context.generation.load()) {}

    [[nodiscard]] bool ended() const {
        return context_ != nullptr && (all_ended.load() || context_->generation.load() != generation_);
    }
    [[nodiscard]] bool is_of(const Context& context) const { return context_ == &context; }

    /// For good, when a context may end that Deft no longer follows. A handle left behind is only a leak.
    static void end_all() { all_ended.store(true); }

private:
    static inline constinit std::atomic<bool> all_ended{false};

    const Context* context_ = nullptr;
    unsigned generation_ = 0;
};

}  // namespace deft::scheduling
