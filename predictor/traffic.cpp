#include "predictor/traffic.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "predictor/kernel_profile.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr std::size_t least_samples = 5;

std::span<const Burst> latest(std::span<const Burst> bursts, std::size_t count) {
    return bursts.last(std::min(count, bursts.size()));
}

bool is_of(const Burst& burst, Kinds kinds) {
    return burst.kind == kinds.value_or(burst.kind);
}

/// All kinds if none is common, as when every request has another size.
Kinds usual_kind(std::span<const Burst> all) {
    constexpr std::size_t considered = 32;
    const auto bursts = latest(all, considered);
    std::uint64_t usual = 0;
    std::ptrdiff_t most = 0;
    for (const Burst& burst : bursts) {
        const auto count = std::count_if(bursts.begin(), bursts.end(),
                                         [&](const Burst& other) { return other.kind == burst.kind; });
        if (count >= most) {
            most = count;
            usual = burst.kind;
        }
    }
    return bursts.size() == considered && std::cmp_less(most, least_samples) ? Kinds{} : usual;
}

/// The lengths of the chosen bursts, sorted.
template <typename Choose>
std::vector<nanoseconds> lengths_of(std::span<const Burst> bursts, Choose choose) {
    std::vector<nanoseconds> lengths;
    for (const Burst& burst : bursts) {
        if (choose(burst)) {
            lengths.push_back(burst.length);
        }
    }
    std::sort(lengths.begin(), lengths.end());
    return lengths;
}

/// Nearly the least, since the very least may be a burst that was cut in two.
nanoseconds fastest(const std::vector<nanoseconds>& sorted) {
    return sorted[std::max<std::size_t>(sorted.size() / 32, 1)];
}

/// What all but one burst in a hundred keep to.
template <typename Time>
nanoseconds nearly_most(std::span<const Burst> bursts, Time time_of) {
    std::vector<nanoseconds> times(bursts.size());
    std::ranges::transform(bursts, times.begin(), time_of);
    std::ranges::sort(times);
    return times[times.size() * 99 / 100];
}

/// The latest stretch of steady arrivals. Empty once they have stopped.
std::span<const Burst> steady_arrivals(std::span<const Burst> bursts, nanoseconds now) {
    constexpr int pause = 10;  // In mean intervals.
    std::int64_t intervals = 0;
    nanoseconds span{0};
    for (std::size_t i = bursts.size() - 1; i > 0; --i, ++intervals) {
        const nanoseconds interval = bursts[i].start - bursts[i - 1].start;
        if (intervals >= 4 && interval > pause * span / intervals) {
            break;
        }
        span += interval;
    }
    if (span <= 0ns || now - bursts.back().start > std::max<nanoseconds>(pause * span / intervals, 1s)) {
        return {};
    }
    return bursts.last(static_cast<std::size_t>(intervals) + 1);
}

/// Its GPU time, and the time in which it held the others or made the driver switch.
nanoseconds time_taken_by(const Burst& burst) {
    if (burst.time_sliced || burst.busy() <= burst.gpu_time) {
        return burst.running_time();
    }
    const std::chrono::duration<double> open = std::max(burst.busy() - burst.held, 0ns);
    // While the gates are open, each of the others' time slices ends with a switch there and back.
    const auto given = open * (1 - std::chrono::duration<double>(burst.gpu_time) / burst.busy()) *
                       (std::chrono::duration<double>(time_slice) / (time_slice + 2 * Traffic{}.switch_cost));
    return std::max(burst.busy() - burst.delay - std::chrono::duration_cast<nanoseconds>(given),
                    burst.gpu_time);
}

}  // namespace

Request joined(Request request, const Burst& next) {
    // The later bursts may depend on what the first has found, so they do not change the kind.
    request.kind = request.bursts == 1 ? combine(request.kind, 1) : request.kind;
    ++request.bursts;
    request.host += next.start - request.end();
    request.length = next.end() - request.start;
    request.gpu_time += next.gpu_time;
    request.held += next.held;
    request.delay += next.delay;
    request.waited += next.waited;
    request.waits += next.waits;
    request.contended = request.contended || next.contended;
    request.time_sliced = request.time_sliced || next.time_sliced;
    request.beside = request.beside ? request.beside : next.beside;
    return request;
}

nanoseconds length_percentile(std::span<const Burst> bursts, std::size_t percent, nanoseconds since) {
    const auto lengths = lengths_of(bursts, [since](const Burst& b) { return b.start + b.length >= since; });
    return lengths.empty() ? nanoseconds(0) : lengths.at((lengths.size() * percent + 99) / 100 - 1);
}

void TrafficEstimator::update(std::span<const Burst> bursts, std::size_t fresh, const Deadline& slo,
                              nanoseconds now) {
    if (fresh > 0) {
        usual_kind_ = usual_kind(bursts);
        learn_gpu_time(latest(bursts, 16), usual_kind_);
        learn_latency(bursts, usual_kind_);
        long_gpu_time_ = nearly_most(bursts, &Burst::running_time);
        // Requests that have queued up make one burst, with a wait for each.
        long_request_ = nearly_most(bursts, [](const Burst& burst) {
            return burst.running_time() * burst.bursts / std::max(burst.waits, burst.bursts);
        });
    }
    if (bursts.size() > 1) {
        learn_load(steady_arrivals(bursts, now));
    }
    const nanoseconds deadline =
        slo.factor > 0 ? std::chrono::duration_cast<nanoseconds>(traffic_.latency * slo.factor) : slo.time;
    traffic_.deadline = deadline > 0ns ? std::optional(deadline) : std::nullopt;
    miss_rule_ = {deadline, slo.factor > 0 ? usual_kind_ : Kinds{}};
    learn_trust(latest(bursts, fresh));
}

void TrafficEstimator::learn_latency(std::span<const Burst> bursts, Kinds kind) {
    const auto calm = lengths_of(
        bursts, [kind](const Burst& b) { return is_of(b, kind) && !b.contended && !b.time_sliced; });
    const auto contended = lengths_of(
        bursts, [kind](const Burst& b) { return is_of(b, kind) && b.contended && !b.time_sliced; });

    auto* baseline = std::find_if(baselines_.begin(), baselines_.end(), [kind](const Baseline& known) {
        return known.kind == kind && known.typical > 0ns;
    });
    if (calm.size() >= least_samples) {
        if (baseline == baselines_.end()) {
            baseline = &baselines_[baselines_added_++ % baselines_.size()];
        }
        *baseline = {kind, calm[calm.size() / 2], fastest(calm)};
    }
    if (switch_kind_ && *switch_kind_ != kind) {
        forget_switch();
    }
    if (baseline != baselines_.end()) {
        traffic_.latency = baseline->typical;
        learn_switch(*baseline, contended);
    } else if (contended.size() >= least_samples) {
        traffic_.latency =
            std::max(fastest(contended) - traffic_.bursts * traffic_.switch_cost, fastest(contended) / 2);
    } else if (traffic_.latency == 0ns && heaviest_ && bursts.size() >= least_samples) {
        traffic_.latency = heaviest_->gpu_time + heaviest_->host;  // It has never had the GPU to itself.
    }
}

void TrafficEstimator::learn_switch(const Baseline& baseline, const std::vector<nanoseconds>& contended) {
    constexpr nanoseconds longest_switch = 300us;
    if (baseline.typical - baseline.fastest > longest_switch) {
        forget_switch();  // Its host varies by more than a switch takes.
    } else if (contended.size() >= 4 * least_samples) {
        // The fastest contended burst found the other process at a point, and so paid for the switch alone.
        // Lowered clocks add to that, but only while the GPU works.
        const nanoseconds most = longest_switch + (heaviest_ ? heaviest_->gpu_time / 3 : 0ns);
        traffic_.switch_cost =
            std::clamp<nanoseconds>((fastest(contended) - baseline.fastest) / traffic_.bursts, 0ns, most);
        traffic_.switch_measured = true;
        switch_kind_.emplace(baseline.kind);
    }
}

void TrafficEstimator::forget_switch() {
    traffic_.switch_cost = Traffic{}.switch_cost;
    traffic_.switch_measured = false;
    switch_kind_.reset();
}

void TrafficEstimator::learn_gpu_time(std::span<const Burst> bursts, Kinds kind) {
    heaviest_.reset();
    for (const Burst& burst : bursts) {
        if (is_of(burst, kind)) {
            Burst& most = heaviest_ ? *heaviest_ : heaviest_.emplace(burst);
            most.gpu_time = std::max(most.gpu_time, burst.gpu_time);
            most.waits = std::max(most.waits, burst.waits);
            most.bursts = std::max(most.bursts, burst.bursts);
        }
    }
    const std::uint32_t count = heaviest_ ? std::min(heaviest_->bursts, most_bursts) : traffic_.bursts;
    if ((count > 1) != (traffic_.bursts > 1)) {
        traffic_.latency = 0ns;  // That of a stage says nothing of a whole request, nor the reverse.
    }
    traffic_.bursts = count;
}

void TrafficEstimator::learn_load(std::span<const Burst> steady) {
    traffic_.rate_hz = 0;
    if (!steady.empty()) {
        // The first one may be all that is left of some other work.
        const auto rest = steady.subspan(1);
        const std::chrono::duration<double> span = steady.back().start - steady.front().start;
        traffic_.rate_hz = static_cast<double>(rest.size()) / span.count();
        traffic_.taken = std::transform_reduce(rest.begin(), rest.end(), 0ns, std::plus{}, time_taken_by) /
                         std::ssize(rest);
    }
}

void TrafficEstimator::learn_trust(std::span<const Burst> fresh) {
    constexpr double least_trust = 0.25;
    for (const Burst& burst : fresh) {
        if (!miss_rule_.applies_to(burst)) {
            continue;
        }
        // It settles where about one request in a hundred misses.
        const bool missed = miss_rule_.missed(burst);
        traffic_.trust = std::clamp(traffic_.trust + (missed ? -0.1 : 0.001), least_trust, Traffic{}.trust);
    }
}

std::optional<nanoseconds> TrafficEstimator::safe_without_holding(unsigned others) const {
    if (!traffic_.deadline || !heaviest_ || traffic_.latency <= 0ns) {
        return std::nullopt;
    }
    // The others get a slice each before every stretch of its work, and after each slice that it fills.
    const std::int64_t stretches = std::max(heaviest_->waits, 1U) + heaviest_->gpu_time / time_slice;
    const nanoseconds delay = stretches * std::max(others, 1U) * (time_slice + traffic_.switch_cost);
    if (delay > (*traffic_.deadline - std::max(traffic_.latency, long_request_)) * traffic_.trust) {
        return std::nullopt;
    }
    return traffic_.latency + delay;
}

nanoseconds TrafficEstimator::time_to_gather(nanoseconds stopping_time) const {
    if (!traffic_.deadline || traffic_.latency <= 0ns) {
        return 0ns;
    }
    // A request's wait in the application's own queue cannot be seen, but it is no longer than its burst.
    const nanoseconds slack = traffic_.slack() - std::max(long_gpu_time_ - traffic_.latency, 0ns);
    // After one time slice the driver switches anyway.
    const auto time = std::min<nanoseconds>(
        std::chrono::duration_cast<nanoseconds>(slack * traffic_.trust) - stopping_time, time_slice);
    constexpr double worth_a_wait = 0.1;  // The number of requests that come meanwhile.
    return traffic_.rate_hz * std::chrono::duration<double>(time).count() >= worth_a_wait ? time : 0ns;
}

}  // namespace deft::predictor
