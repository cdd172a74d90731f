#include "interpose/scheduling/gpu.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/stream_cache.hpp"
#include "policy/ranking.hpp"
#include "support/program_name.hpp"

namespace deft::scheduling {
namespace {

shm::Applicant applicant(const Options& options, bool under_mps) {
    // Clients of MPS run side by side, which a rotation would undo.
    return {options.name.empty() ? program_name() : options.name, options.priority, options.min_share,
            shm::Tuning::of(options.mode, options.spacing, options.slo), !under_mps};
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

Context* Gpu::adopt(const contexts::Context& known) {
    const std::lock_guard lock(contexts_mutex_);
    if (known.life.ended()) {
        return nullptr;
    }
    auto found = std::ranges::find(contexts_, known.life, &Context::life);
    if (found == contexts_.end()) {
        // Only of the same kind: a green context's view of the slot stays registered with the primary one.
        found = std::ranges::find_if(
            contexts_, [&known](const Context& each) { return !each.ready && each.kind == known.kind; });
    }
    Context& context =
        found != contexts_.end() ? *found : contexts_.emplace_back(*this, known, profiler_.durations());
    if (!context.ready) {
        if (const CUresult result = context.set_up(known, membership_); result != CUDA_SUCCESS) {
            points_.fall_back_to_sync("registering the table with the GPU", result,
                                      "gates need DEFT_DIR on tmpfs, such as /dev/shm");
        }
    }
    return &context;
}

void Gpu::destroy_handles_in(const contexts::Life& life) {
    const std::lock_guard lock(contexts_mutex_);
    if (const auto context = std::ranges::find(contexts_, life, &Context::life); context != contexts_.end()) {
        const driver::Scope scope(context->handle);
        streams_.destroy_markers(*context);
        context->destroy_handles();
    }
}

void Gpu::forget(const contexts::Life& life) {
    const std::lock_guard lock(contexts_mutex_);
    if (const auto context = std::ranges::find(contexts_, life, &Context::life);
        context != contexts_.end() && context->ready) {
        invalidate_stream_caches();
        streams_.forget(*context);
        drop_captures_in(context->handle);
        context->ready = false;
    }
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
