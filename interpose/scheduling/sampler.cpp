#include "interpose/scheduling/sampler.hpp"

#include <algorithm>

#include "interpose/driver/api.hpp"

namespace deft::scheduling {
namespace {

bool ensure_event(CUevent& event) {
    return event != nullptr || driver::event_create(&event, CU_EVENT_DEFAULT) == CUDA_SUCCESS;
}

}  // namespace

Sampler::Sample* Sampler::begin(CUstream stream, predictor::WorkKey key, bool needs_samples) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
        return nullptr;
    }
    constexpr unsigned collect_every = 16;
    if (++launches_ % collect_every == 0) {
        collect_locked();
    }
    budget_ = std::min(budget_ + 1, full_budget);
    // By hash, not by count, which could keep step with a model and always pick the same kernels.
    const bool wanted = needs_samples || (predictor::combine(key, launches_) >> 32U) % refresh_odds == 0;
    if (!wanted || budget_ < sample_price || begun_ - collected_ == ring_.size()) {
        return nullptr;
    }
    budget_ -= sample_price;
    Sample& sample = ring_[begun_ % ring_.size()];
    if (!ensure_event(sample.start) || !ensure_event(sample.end) ||
        driver::event_record(sample.start, stream) != CUDA_SUCCESS) {
        return nullptr;
    }
    ++begun_;
    sample.key = key;
    sample.phase = Sample::Phase::open;
    profile_.expect_sample(key);
    return &sample;
}

void Sampler::finish(Sample& sample, CUstream stream, bool launched) {
    const bool recorded = launched && driver::event_record(sample.end, stream) == CUDA_SUCCESS;
    sample.phase = recorded ? Sample::Phase::recorded : Sample::Phase::failed;
}

void Sampler::collect() {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
        collect_locked();
    }
}

void Sampler::collect_locked() {
    for (; collected_ != begun_; ++collected_) {
        const Sample& sample = ring_[collected_ % ring_.size()];
        const Sample::Phase phase = sample.phase;
        if (phase == Sample::Phase::failed) {
            continue;
        }
        if (phase == Sample::Phase::open || driver::event_query(sample.end) == CUDA_ERROR_NOT_READY) {
            return;
        }
        if (float ms = 0; driver::event_elapsed_time(&ms, sample.start, sample.end) == CUDA_SUCCESS) {
            profile_.add_sample(sample.key, std::chrono::nanoseconds(static_cast<std::int64_t>(ms * 1e6)));
        }
    }
}

}  // namespace deft::scheduling
