#include "interpose/scheduling/gpu.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/stream_cache.hpp"
#include "policy/ranking.hpp"

namespace deft::scheduling {
namespace {

shm::Applicant applicant(const Options& options, bool under_mps) {
    // Clients of MPS run side by side, which a rotation would undo.
    return {options.name.empty() ? program_invocation_short_name : options.name, options.priority,
            options.min_share, shm::Tuning::of(options.mode, options.spacing, options.slo), !under_mps};
}

bool under_mps(CUdevice device) {
    return driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0;
}

}  // namespace

Gpu::Gpu(CUdevice device, const std::string& uuid, const Options& options)
    : device_(device),
      membership_(first_seat(options.dir, uuid), applicant(options, under_mps(device))),
      points_(membership_, under_mps(device)),
      keeper_(membership_, activity_, points_, options.dir, uuid, applicant(options, under_mps(device))),
      planning_(device, membership_, activity_, profiler_, points_,
                profiling::ProfileStore(options, driver::model_of(device))),
      min_share_(options.min_share) {
    if (!options.trace.empty()) {
        tracer_.emplace(membership_, activity_, options.trace, device);
    }
}

void Gpu::start_threads() {
    completion_.start_polling();
    planning_.start(keeper_);
    if (tracer_) {
        tracer_->start();
    }
}

void Gpu::write_files() {
    planning_.finish();
    if (tracer_) {
        tracer_->finish();
    }
}

Context& Gpu::adopt(CUcontext handle, bool independent) {
    const std::lock_guard lock(contexts_mutex_);
    const auto known = std::find_if(contexts_.begin(), contexts_.end(),
                                    [handle](const Context& context) { return context.handle == handle; });
    Context& context =
        known != contexts_.end() ? *known : contexts_.emplace_back(*this, handle, profiler_.durations());
    context.independent = context.independent || independent;
    if (!context.ready) {
        if (const CUresult result = context.set_up(membership_); result != CUDA_SUCCESS) {
            points_.fall_back_to_sync("registering the table with the GPU", result,
                                      "gates need DEFT_DIR on tmpfs, such as /dev/shm");
        }
    }
    return context;
}

bool Gpu::knows(CUcontext handle) {
    const std::lock_guard lock(contexts_mutex_);
    return std::any_of(contexts_.begin(), contexts_.end(), [handle](const Context& context) {
        return context.ready && context.handle == handle;
    });
}

CUresult Gpu::end_context(CUcontext handle, const DriverCall& destroy) {
    // The driver may wait for gated work, and the pause keeps the process active, so that it gets turns.
    const StreamSet::Pause pause(streams_);
    forget(handle);
    return destroy();
}

void Gpu::forget(CUcontext handle) {
    const std::lock_guard lock(contexts_mutex_);
    for (Context& context : contexts_) {
        if (context.ready && (handle != nullptr ? context.handle == handle : !context.independent)) {
            invalidate_stream_caches();
            streams_.forget(context);
            drop_captures_in(context.handle);
            context.generation.fetch_add(1);
            context.ready = context.independent = false;
        }
    }
}

CUresult Gpu::retain_primary(const DriverCall& retain) {
    const std::lock_guard lock(primary_mutex_);
    return retain();
}

CUresult Gpu::release_primary(const DriverCall& release) {
    // Only afterwards can Deft tell whether the context is gone.
    const std::lock_guard lock(primary_mutex_);
    const StreamSet::Pause pause(streams_);
    const CUresult result = release();
    if (!driver::primary_is_active(device_)) {
        forget(nullptr);
    }
    return result;
}

std::chrono::nanoseconds Gpu::tend(std::chrono::nanoseconds now) {
    if (now >= next_beat_) {
        next_beat_ = now + policy::heartbeat_interval;
        membership_.beat(now);
        if (membership_.status().active()) {
            completion_.nudge();
        }
    }
    if (const unsigned rejoins = keeper_.rejoins();
        std::exchange(rejoins_seen_, rejoins) != rejoins || !turns_) {
        const shm::Seat& seat = membership_.seat();
        turns_.emplace(*seat.table, seat.index, min_share_);
    }
    return std::min({turns_->step(now), rotation_.step(now), next_beat_ - now});
}

}  // namespace deft::scheduling
