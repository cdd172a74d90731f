#include "interpose/scheduling/submission.hpp"

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/gpu.hpp"
#include "interpose/scheduling/settings.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {
namespace {

std::atomic<std::uint64_t>& counter_for(shm::Slot& slot, WorkKind kind) {
    if (kind == WorkKind::kernel) {
        return slot.launches;
    }
    return kind == WorkKind::graph ? slot.graph_launches : slot.copies;
}

}  // namespace

Submission::Submission(CUstream handle, WorkKind kind) : kind_(kind) {
    if (passing_through.load(std::memory_order_relaxed) || !driver::runs_work(handle)) {
        return;
    }
    guarded([&] {
        stream_ = find_stream(handle);
        if (stream_ != nullptr) {
            Gpu& gpu = stream_->context.gpu;
            started_running_ = gpu.activity().submission_begins();
            outranked_ = gpu.membership().gate().outranked();
        }
    });
}

Submission::~Submission() {
    if (stream_ != nullptr) {
        Gpu& gpu = stream_->context.gpu;
        gpu.activity().submission_ends();
        // Only now, so that the system call overlaps the work on the GPU.
        if (started_running_) {
            gpu.completion().hurry();
        }
    }
}

void Submission::prepare(predictor::WorkKey work) {
    guarded(
        [&] { sample_ = stream_->context.gpu.points().before(*stream_, work, kind_ == WorkKind::graph); });
}

CUresult Submission::conclude(CUresult result) {
    if (sample_ != nullptr) {
        const driver::Scope scope(stream_->context.handle);
        Sampler::finish(*sample_, stream_->handle, result == CUDA_SUCCESS);
    }
    if (stream_ != nullptr && result == CUDA_SUCCESS) {
        stream_->work_submitted();
        counter_for(stream_->context.gpu.membership().slot(), kind_).fetch_add(1, std::memory_order_relaxed);
    }
    return result;
}

}  // namespace deft::scheduling
