#include "interpose/scheduling/sampler.hpp"

#include <algorithm>
#include <utility>

#include "interpose/scheduling/work_queues.hpp"
#include "policy/liveness.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"
#include "support/relaxed.hpp"

namespace deft::scheduling {
namespace {

using namespace std::chrono_literals;
using scheduler::Probe;
using std::chrono::nanoseconds;

// Known work is timed again once in this much of its own time, within bounds: the host sets the pace of short
// work.
constexpr nanoseconds refresh_interval = 6ms;
constexpr unsigned best_odds = 2;
constexpr unsigned best_odds_when_sliced = 16;  // Such a sample can only raise a duration, and by noise too.
constexpr unsigned refresh_odds = 128;
constexpr unsigned short_refresh_odds = 512;

unsigned refresh_odds_of(nanoseconds duration, const scheduler::Meter& meter) {
    if (duration < 10us) {
        return short_refresh_odds;
    }
    const auto odds =
        static_cast<unsigned>(std::clamp<std::int64_t>(refresh_interval / duration, best_odds, refresh_odds));
    return odds < best_odds_when_sliced && meter.sharing().at > shm::now() - policy::late_after
               ? best_odds_when_sliced
               : odds;
}

/// By hash, not by count, which could keep step with a model and always pick the same kernels.
bool by_chance(std::uint64_t count, unsigned odds) {
    return (predictor::combine(0, count) >> 32U) % odds == 0;
}

}  // namespace

Sampler::Sampler(scheduler::Durations& durations, scheduler::Meter& meter, const shm::Membership& membership)
    : durations_(durations), meter_(meter), membership_(membership) {
    std::ranges::transform(samples_, order_.begin(), [](Sample& sample) { return &sample; });
}

void Sampler::restart(CUcontext context) {
    context_.store(context, relaxed);
}

void Sampler::stop() {
    const std::lock_guard lock(mutex_);
    context_.store(nullptr, relaxed);
    for (Sample& sample : samples_) {
        sample.timer = {};
    }
    pending_.store(0, relaxed);
}

void Sampler::destroy_events() {
    const std::lock_guard lock(mutex_);
    for (Sample& sample : samples_) {
        sample.timer.destroy();
    }
    pending_.store(0, relaxed);
}

void Sampler::stream_added() {
    // A program that takes more streams into use than ever may be about to take more than there are queues,
    // and an event that is already in a queue cannot be called back.
    if (const std::size_t count = streams_.fetch_add(1, relaxed) + 1; count > most_streams_.load(relaxed)) {
        most_streams_.store(count, relaxed);
        settled_at_.store(shm::now() + 20ms, relaxed);
    }
}

bool Sampler::may_time() const {
    return enabled() && shm::now() >= settled_at_.load(relaxed);
}

bool Sampler::enabled() const {
    // With one queue, even the first stream's event would hold up a second stream that is yet to come.
    return context_.load(relaxed) != nullptr && work_queue_count() > 1 &&
           streams_.load(relaxed) <= work_queue_count();
}

Sampler::Sample* Sampler::begin_launch(CUstream stream, const Launch& launch) {
    const auto& [duration, needs_samples] = launch.estimate;
    const std::uint64_t launches = launches_.load(relaxed) + 1;
    launches_.store(launches, relaxed);
    // Often only while the profile is waiting for samples.
    if (launches % (needs_samples || !duration ? 64 : 1024) == 0) {
        collect();
    }
    if (!needs_samples &&
        !by_chance(launches, duration ? refresh_odds_of(*duration, meter_) : refresh_odds)) {
        return nullptr;
    }
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !may_time() || !can_afford(launch, launches)) {
        return nullptr;
    }
    // Two events take time even with nothing between them, and every other sample includes it.
    constexpr std::uint64_t first_samples = 16;
    const bool calibrates =
        lack_of_queue_room() == nullptr && (samples_taken_ < first_samples || samples_taken_ % 16 == 0);
    Sample* nothing = calibrates ? claim(stream, Probe::nothing) : nullptr;
    Sample* sample = claim(stream, std::nullopt);
    if (sample != nullptr) {
        budget_ -= sample_price;
        ++samples_taken_;
        sample->key = launch.key;
        sample->function = launch.function;
        sample->basis = duration ? Basis::timing : Basis::other_shapes;
        sample->waited_before = launch.has_gates ? std::optional(waited_at_gate()) : std::nullopt;
        durations_.kernels.expect_sample(launch.key);
    }
    lock.unlock();
    end_point(start(nothing), true);
    return start(sample);
}

bool Sampler::can_afford(const Launch& launch, std::uint64_t launches) {
    const std::uint64_t paid = std::exchange(launches_paid_, launches);
    const std::uint64_t earned =
        (std::max(launches, paid) - paid) * (launch.for_a_plan ? earned_for_a_plan : 1);
    budget_ = std::min(budget_ + earned, full_budget);
    // Long work pays for its own refreshing, or the meter would not follow the GPU's clock in a large graph.
    if (!launch.estimate.needs_samples && launch.estimate.duration > refresh_interval / refresh_odds) {
        budget_ = std::min(budget_ + sample_price, full_budget);
    }
    // Half of the budget is kept for work that was never timed.
    return budget_ >= (launch.estimate.duration ? full_budget / 2 : 0) + sample_price;
}

void Sampler::end_launch(Sample& sample, scheduler::Queue* queue, nanoseconds cost, bool runs_at_once) const {
    const nanoseconds call = shm::now() - sample.started_at;
    const driver::Scope scope(context_.load(relaxed));
    // Before the event, or it could include another thread's later work.
    sample.queue_total = queue != nullptr ? queue->submitted() : 0ns;
    const bool recorded = queue != nullptr && sample.timer.stop(sample.stream);
    if (recorded) {
        // In an idle stream the timer starts before the work is there.
        sample.idle_call = runs_at_once && sample.timer.has_started() ? call : 0ns;
        sample.queue = queue;
        sample.cost = cost;
        if (sample.basis != Basis::timing && cost == scheduler::typical_kernel) {
            sample.basis = durations_.withdraw_guess(sample.function) ? Basis::nothing : Basis::made_good;
        }
    }
    sample.phase = recorded ? Sample::Phase::recorded : Sample::Phase::failed;
}

Sampler::Sample* Sampler::begin_point(CUstream stream, Probe kind) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !may_time()) {
        return nullptr;
    }
    constexpr std::uint64_t first_points = 128;
    const std::uint64_t count = ++points_[static_cast<std::size_t>(kind)];
    if (!by_chance(count, count <= first_points ? 4 : 2 * refresh_odds)) {
        return nullptr;
    }
    Sample* nothing = claim(stream, Probe::nothing);
    Sample* sample = claim(stream, kind);
    lock.unlock();
    end_point(start(nothing), true);
    return start(sample);
}

void Sampler::end_point(Sample* sample, bool succeeded) const {
    if (sample != nullptr) {
        const driver::Scope scope(context_.load(relaxed));
        const bool recorded = succeeded && sample->timer.stop(sample->stream);
        sample->phase = recorded ? Sample::Phase::recorded : Sample::Phase::failed;
    }
}

Sampler::Sample* Sampler::claim(CUstream stream, std::optional<Probe> probe) {
    const std::size_t pending = pending_.load(relaxed);
    if (pending >= (lack_of_queue_room() == nullptr ? capacity : 1)) {
        return nullptr;
    }
    Sample& sample = *order_[pending];
    pending_.store(pending + 1, relaxed);
    sample.stream = stream;
    sample.probe = probe;
    sample.stalls_before = meter_.stalls();
    sample.phase = Sample::Phase::open;
    return &sample;
}

Sampler::Sample* Sampler::start(Sample* sample) const {
    if (sample == nullptr) {
        return nullptr;
    }
    if (const driver::Scope scope(context_.load(relaxed)); !sample->timer.start(sample->stream)) {
        sample->phase = Sample::Phase::failed;
        return nullptr;
    }
    sample->started_at = shm::now();
    return sample;
}

void Sampler::collect() {
    if (pending_.load(relaxed) == 0) {
        return;
    }
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
        return;
    }
    const driver::Scope scope(context_.load(relaxed));
    // A stream finishes in order, so it is not asked again after its first no. It may wait for ever, and
    // must not keep the others' samples back.
    std::array<CUstream, 8> behind{};
    std::size_t streams_behind = 0;
    std::size_t kept = 0;
    for (std::size_t index = 0, pending = pending_.load(relaxed); index < pending; ++index) {
        const Sample& sample = *order_[index];
        const Sample::Phase phase = sample.phase;
        if (streams_behind < behind.size() && std::ranges::find(behind, sample.stream) == behind.end()) {
            if (phase == Sample::Phase::failed) {
                continue;
            }
            if (phase == Sample::Phase::recorded && sample.timer.has_stopped()) {
                learn_from(sample);
                continue;
            }
            behind[streams_behind++] = sample.stream;
        }
        std::swap(order_[kept++], order_[index]);
    }
    pending_.store(kept, relaxed);
}

nanoseconds Sampler::waited_at_gate() const {
    return shm::waits_of(membership_.control(), shm::now()).total();
}

void Sampler::learn_from(const Sample& sample) {
    const auto time = sample.timer.time();
    if (!time) {
        return;
    }
    if (sample.probe) {
        durations_.add_probe(*sample.probe, *time);
        return;
    }
    meter_.finish(*sample.queue, sample.queue_total);
    if (sample.waited_before && sample.waited_before != waited_at_gate()) {
        return;  // It may include a hold.
    }
    const auto sharing = meter_.sharing();
    const unsigned others = sharing.at > sample.started_at - policy::late_after ? sharing.others : 0;
    if (meter_.stalls() == sample.stalls_before) {
        // A longer call than this was held up for some other reason, perhaps after it had submitted.
        constexpr nanoseconds longest_call = 20us;
        const nanoseconds duration = durations_.without_sharing(
            sample.key, sample.function, *time - std::min(sample.idle_call, longest_call), others);
        // The meter hears of time-slicing only at a heartbeat, which is too late for the first samples.
        const bool in_company = others > 0 || membership_.others_worked_since(sample.started_at, shm::now());
        meter_.correct_backlog(durations_.add_sample(sample.key, sample.function, duration, in_company));
    }
    correct_cost(sample, *time, others);
}

void Sampler::correct_cost(const Sample& sample, nanoseconds time, unsigned others) {
    if (sample.basis == Basis::made_good) {
        return;
    }
    // The sample bounds the duration, and the prediction decides within those bounds.
    const nanoseconds most = std::max<nanoseconds>(time - durations_.timing_overhead(), 1us);
    nanoseconds least = meter_.stalls() == sample.stalls_before ? most - sample.idle_call : 0ns;
    least = others > 0 ? scheduler::without_time_slices(least, others) : least;
    nanoseconds predicted = sample.cost;
    if (sample.basis == Basis::nothing && durations_.has_timed(sample.function)) {
        predicted = durations_.guess_cost(sample.function);
    } else if (sample.basis == Basis::nothing && least <= sample.cost) {
        durations_.guess_cost(sample.function);  // It stays a guess, which a fair sample will make good.
        return;
    }
    const nanoseconds error = std::clamp(predicted, least, most) - sample.cost;
    // Work that has been timed before has a better figure than one sample, unless it has changed.
    constexpr nanoseconds noise = 10ms;
    if (sample.basis != Basis::timing || std::chrono::abs(error) > noise) {
        meter_.correct(error);
    }
}

}  // namespace deft::scheduling
