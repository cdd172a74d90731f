#include "interpose/profiling/sampler.hpp"

#include <algorithm>
#include <utility>

#include "interpose/driver/api.hpp"

namespace deft::profiling {
namespace {

using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;

bool ensure_event(CUevent& event) {
    return event != nullptr || driver::event_create(&event, CU_EVENT_DEFAULT) == CUDA_SUCCESS;
}

/// By hash, not by count, which could keep step with a model and always pick the same kernels.
bool by_chance(std::uint64_t count, unsigned odds) {
    return (predictor::combine(0, count) >> 32U) % odds == 0;
}

}  // namespace

void ProbeTimes::add(nanoseconds time) {
    times_ns_[count_.fetch_add(1, relaxed) % times_ns_.size()].store(time.count(), relaxed);
}

std::optional<nanoseconds> ProbeTimes::median() const {
    constexpr std::size_t least_timings = 7;
    const std::size_t count = std::min(count_.load(relaxed), times_ns_.size());
    if (count < least_timings) {
        return std::nullopt;
    }
    std::array<std::int64_t, std::tuple_size_v<decltype(times_ns_)>> times{};
    std::copy_n(times_ns_.begin(), count, times.begin());
    std::nth_element(times.begin(), times.begin() + count / 2, times.begin() + count);
    return nanoseconds(times[count / 2]);
}

Sampler::Sampler(Durations& durations) : durations_(durations) {
    std::transform(samples_.begin(), samples_.end(), order_.begin(), [](Sample& sample) { return &sample; });
}

void Sampler::restart(CUcontext context) {
    const std::lock_guard lock(mutex_);
    context_ = context;
    for (Sample& sample : samples_) {
        sample.start = sample.end = nullptr;
    }
    pending_ = 0;
    enabled_.store(!driver::has_one_work_queue(), relaxed);
}

Sampler::Sample* Sampler::begin_launch(CUstream stream, predictor::WorkKey key,
                                       const predictor::KernelProfile::Estimate& estimate) {
    const std::uint64_t launches = launches_.load(relaxed) + 1;
    launches_.store(launches, relaxed);
    // Often only while the profile is waiting for samples.
    if (launches % (estimate.needs_samples || !estimate.duration ? 64 : 1024) == 0) {
        collect();
    }
    constexpr std::chrono::microseconds short_work{10};
    const bool is_short = estimate.duration && *estimate.duration < short_work;
    if (!estimate.needs_samples && !by_chance(launches, is_short ? short_refresh_odds : refresh_odds)) {
        return nullptr;
    }
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !enabled()) {
        return nullptr;
    }
    const std::uint64_t paid = std::exchange(launches_paid_, launches);
    budget_ = std::min<std::uint64_t>(budget_ + std::max(launches, paid) - paid, full_budget);
    // Half of the budget is kept for work that was never timed.
    if (budget_ < (estimate.duration ? full_budget / 2 : 0) + sample_price) {
        return nullptr;
    }
    Sample* sample = open(stream, key, std::nullopt);
    if (sample != nullptr) {
        budget_ -= sample_price;
        durations_.kernels.expect_sample(key);
    }
    return sample;
}

Sampler::Sample* Sampler::begin_point(CUstream stream, Probe kind) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !enabled()) {
        return nullptr;
    }
    constexpr std::uint64_t first_points = 128;
    const std::uint64_t count = ++points_[static_cast<std::size_t>(kind)];
    if (!by_chance(count, count <= first_points ? 4 : 2 * refresh_odds)) {
        return nullptr;
    }
    // Two events take time even with nothing between them, and every other sample includes it.
    finish(open(stream, 0, Probe::nothing), stream, true);
    return open(stream, 0, kind);
}

Sampler::Sample* Sampler::open(CUstream stream, predictor::WorkKey key, std::optional<Probe> probe) {
    if (pending_ == capacity) {
        return nullptr;
    }
    Sample& sample = *order_[pending_];
    const driver::Scope scope(context_);
    if (!driver::runs_work(stream) || !ensure_event(sample.start) || !ensure_event(sample.end) ||
        driver::event_record(sample.start, stream) != CUDA_SUCCESS) {
        return nullptr;
    }
    ++pending_;
    sample.stream = stream;
    sample.key = key;
    sample.probe = probe;
    sample.phase = Sample::Phase::open;
    return &sample;
}

void Sampler::close(Sample& sample, CUstream stream, bool succeeded) const {
    const driver::Scope scope(context_);
    // During a blocking copy, another thread may have begun a capture that forbids the legacy stream.
    const bool recorded =
        succeeded && driver::runs_work(stream) && driver::event_record(sample.end, stream) == CUDA_SUCCESS;
    sample.phase = recorded ? Sample::Phase::recorded : Sample::Phase::failed;
}

void Sampler::collect() {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && pending_ != 0) {
        const driver::Scope scope(context_);
        collect_locked();
    }
}

void Sampler::collect_locked() {
    // A stream finishes in order, so it is not asked again after its first no. It may wait for ever, and
    // must not keep the others' samples back.
    std::array<CUstream, 8> behind{};
    std::size_t streams_behind = 0;
    std::size_t kept = 0;
    for (std::size_t index = 0; index < pending_; ++index) {
        const Sample& sample = *order_[index];
        const Sample::Phase phase = sample.phase;
        if (streams_behind < behind.size() && std::ranges::find(behind, sample.stream) == behind.end()) {
            if (phase == Sample::Phase::failed) {
                continue;
            }
            if (phase == Sample::Phase::recorded && driver::event_query(sample.end) != CUDA_ERROR_NOT_READY) {
                learn_from(sample);
                continue;
            }
            behind[streams_behind++] = sample.stream;
        }
        std::swap(order_[kept++], order_[index]);
    }
    pending_ = kept;
}

void Sampler::learn_from(const Sample& sample) {
    const auto time = driver::time_between(sample.start, sample.end);
    if (time && sample.probe) {
        durations_.of(*sample.probe).add(*time);
    } else if (time) {
        durations_.kernels.add_sample(sample.key, *time);
    }
}

}  // namespace deft::profiling
