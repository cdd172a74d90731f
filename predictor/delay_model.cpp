#include "predictor/delay_model.hpp"

#include <algorithm>
#include <cmath>

#include "predictor/point_spacer.hpp"

namespace deft::predictor {
namespace {

using std::chrono::nanoseconds;

// A sync point on a stream that has already drained costs only the question.
constexpr nanoseconds query_cost{1500};

double real(nanoseconds time) {
    return static_cast<double>(time.count());
}

nanoseconds whole(double time) {
    return nanoseconds(static_cast<std::int64_t>(time));
}

/// The driver lets a run go on for the rest of its slice, which is uniform, and for one more slice for each
/// that the urgent request fills. This is the certain part.
double granted_time(nanoseconds request) {
    return real(time_slice * (request / time_slice));
}

struct Load {
    double rate_hz = 0;
    double busy = 0;  ///< The part of the time.
};

Load load_of(std::span<const Rival> rivals) {
    Load load;
    for (const Rival& rival : rivals) {
        load.rate_hz += rival.traffic.rate_hz * rival.traffic.bursts;
        load.busy += rival.traffic.rate_hz * real(rival.traffic.hold()) * 1e-9;
    }
    return load;
}

}  // namespace

double Holds::finish(double start, double work) const {
    if (length <= 0) {
        return start + work;
    }
    const double cycles = std::floor((start + phase) / (free_time + length));
    const double into_free_time = std::min(start + phase - cycles * (free_time + length), free_time) + work;
    return cycles * (free_time + length) + into_free_time + std::floor(into_free_time / free_time) * length -
           phase;
}

Timeline::Timeline(const Workload& workload, const PointPolicy* policy, const Holds& holds)
    : requests_(std::max(workload.requests, 1U)) {
    const bool gates = policy != nullptr && policy->kind == PointKind::gate;
    PointSpacer spacer;
    double host = 0;
    double gpu_free = 0;
    std::vector<double> ends;
    ends.reserve(workload.launches.size());
    std::size_t finished = 0;
    for (std::size_t index = 0; index < workload.launches.size(); ++index) {
        const Launch& launch = workload.launches[index];
        if (launch.after_wait) {
            host = std::max(host, gpu_free);
            spacer.restart();
        }
        host += real(launch.host_time);
        const bool can_stop = gates || !launch.graph_node;
        const bool point = policy != nullptr && can_stop &&
                           spacer.point_before(policy->spacing, launch.gpu_time, launch.graph);
        double ready = gpu_free;
        if (point && gates) {
            host += launch.graph_node ? 0 : real(policy->costs.gate_host);
            ready = holds.finish(gpu_free, real(policy->costs.gate_gpu));
        } else if (point) {
            host = std::max(host + real(query_cost), gpu_free + real(policy->costs.sync));
        }
        if (!gates && can_stop) {
            host = holds.finish(host, 0);  // Without gates it is the host that is held.
        }
        const double start = std::max(host, ready);
        points_ += static_cast<std::size_t>(point);
        if (point || start > gpu_free || runs_.empty()) {
            runs_.push_back({nanoseconds(0), index});
        }
        Run& run = runs_.back();
        run.length += launch.gpu_time;
        if (launch.gpu_time > workload.launches[run.longest_launch].gpu_time) {
            run.longest_launch = index;
        }
        gpu_free = holds.finish(start, real(launch.gpu_time));
        ends.push_back(gpu_free);
        while (finished < index && ends[finished] <= host) {
            ++finished;
        }
        peak_queue_depth_ = std::max(peak_queue_depth_, ends.size() - finished);
    }
    total_ = whole(gpu_free);
}

nanoseconds Timeline::mean_wait(nanoseconds request) const {
    const double slice = real(time_slice);
    const double granted = granted_time(request);
    const auto cube = [](double value) { return value > 0 ? value * value * value : 0; };
    double sum = 0;
    for (const Run& run : runs_) {
        // The integral of chance_of_wait_over(): the whole run, less what time-slicing cuts off.
        const double length = real(run.length);
        sum += length * length / 2 - (cube(length - granted) - cube(length - granted - slice)) / (6 * slice);
    }
    return whole(sum / std::max(real(total_), 1.0));
}

double Timeline::chance_of_wait_over(nanoseconds limit, nanoseconds request) const {
    if (limit < nanoseconds(0)) {
        return 1;
    }
    nanoseconds exposed{0};
    for (const Run& run : runs_) {
        exposed += std::max(run.length - limit, nanoseconds(0));
    }
    const double not_cut_off =
        std::clamp(1 - (real(limit) - granted_time(request)) / real(time_slice), 0.0, 1.0);
    return real(exposed) / std::max(real(total_), 1.0) * not_cut_off;
}

nanoseconds Timeline::wait_quantile(double fraction, nanoseconds request) const {
    nanoseconds low{0};
    nanoseconds high = request + time_slice;
    while (high - low > nanoseconds(500)) {
        const nanoseconds middle = low + (high - low) / 2;
        (chance_of_wait_over(middle, request) > 1 - fraction ? low : high) = middle;
    }
    return low;
}

nanoseconds shared_latency(const Workload& workload, const PointPolicy& policy,
                           std::span<const Rival> rivals) {
    const Load load = load_of(rivals);
    if (load.busy <= 0) {
        return Timeline(workload, &policy).latency();
    }
    constexpr double least_available = 0.01;  // The default minimum share.
    const double length = load.busy / load.rate_hz * 1e9;
    const double available = std::max(1 - load.busy, least_available);
    // Several phases and rhythms, so that the holds cannot fall into step with the requests.
    constexpr int passes = 8;
    nanoseconds mean{0};
    for (int pass = 0; pass < passes; ++pass) {
        const double scale = 0.86 + 0.04 * (pass * 3 % passes);
        const double free_time = scale * length * available / (1 - available);
        mean += Timeline(workload, &policy, {free_time, scale * length, free_time * (pass + 0.5) / passes})
                    .latency() /
                passes;
    }
    return mean;
}

double chance_of_own_miss(nanoseconds latency, nanoseconds deadline, std::span<const Rival> rivals) {
    const Load load = load_of(rivals);
    if (latency > deadline || load.busy <= 0) {
        return latency > deadline ? 1 : 0;
    }
    // It misses if more requests arrive before its deadline than fit into its slack. The normal
    // approximation keeps this smooth, so that a smaller latency always counts for something.
    const double expected = load.rate_hz * real(deadline) * 1e-9;
    const double tolerated = real(deadline - latency) * 1e-9 * load.rate_hz / load.busy;
    return std::erfc((tolerated - expected) / std::sqrt(2 * expected)) / 2;
}

}  // namespace deft::predictor
