#include "interpose/scheduling/planning.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "interpose/memory/cap.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/demand_notice.hpp"

namespace deft::scheduling {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr nanoseconds interval = 100ms;
constexpr nanoseconds first_save_after = 2s;
constexpr nanoseconds save_interval = 10s;
constexpr nanoseconds latency_window = 10s;

double in_ms(nanoseconds time) {
    return std::chrono::duration<double, std::milli>(time).count();
}

/// True once only: when `condition` first holds for the fifth time in a row.
bool has_become_certain(std::uint64_t& streak, bool condition) {
    constexpr std::uint64_t enough = 5;
    streak = condition || streak >= enough ? streak + 1 : 0;
    return streak == enough;
}

shm::Forecast to_forecast(const predictor::Workload& workload, const predictor::Situation& situation,
                          const predictor::Prediction& prediction) {
    const predictor::Timeline alone(workload, nullptr);
    nanoseconds gpu_time{0};
    for (const predictor::Launch& launch : workload.launches) {
        gpu_time += launch.gpu_time;
    }
    const nanoseconds point_cost =
        situation.kind == predictor::PointKind::gate ? situation.costs.gate_gpu : situation.costs.sync;
    shm::Forecast forecast;
    forecast.spacing_kernels = prediction.spacing.kernels;
    forecast.spacing_us = shm::to_micros(prediction.spacing.time);
    forecast.launches =
        static_cast<std::uint32_t>((workload.launches.size() + workload.requests / 2) / workload.requests);
    forecast.gpu_time_us = shm::to_micros(gpu_time / workload.requests);
    forecast.queue_depth = static_cast<std::uint32_t>(alone.peak_queue_depth());
    forecast.alone_latency_us = shm::to_micros(alone.latency());
    forecast.latency_us = shm::to_micros(prediction.latency);
    forecast.shared_latency_us = shm::to_micros(prediction.shared_latency);
    forecast.mean_delay_us = shm::to_micros(prediction.mean_delay);
    forecast.p99_delay_us = shm::to_micros(prediction.p99_delay);
    forecast.stopping_time_us = shm::to_micros(prediction.longest_run);
    forecast.point_cost_ns = static_cast<std::uint32_t>(point_cost.count());
    return forecast;
}

shm::UsageNotice to_usage(std::span<const predictor::Burst> bursts, CUdevice device, nanoseconds now) {
    const auto percentile = [&](std::size_t percent) {
        return shm::to_micros(predictor::length_percentile(bursts, percent, now - latency_window));
    };
    const auto allocated = memory::allocated_on(device);
    return {percentile(50), percentile(99),
            allocated ? static_cast<std::uint32_t>((*allocated >> 20U) + 1) : 0};
}

}  // namespace

Planning::Planning(CUdevice device, const shm::Membership& membership, Activity& activity,
                   profiling::Profiler& profiler, PointPlacer& points, profiling::ProfileStore store)
    : device_(device),
      membership_(membership),
      activity_(activity),
      profiler_(profiler),
      points_(points),
      store_(std::move(store)),
      profile_(store_.load()),
      estimator_(profile_.demand),
      next_save_(shm::now() + first_save_after) {
    for (const auto& [key, duration] : profile_.kernels) {
        profiler_.durations().kernels.seed(key, duration);
    }
    step(shm::now(), false);
}

void Planning::start(TableKeeper& keeper) {
    start_helper_thread("deft-planner", [this, &keeper] {
        while (!passing_through.load()) {
            std::this_thread::sleep_for(interval);
            const std::lock_guard lock(mutex_);
            keeper.check(shm::now());
            step(shm::now(), false);
        }
    });
}

void Planning::finish() {
    // Bounded, since the thread may be stuck in a file system.
    if (const std::unique_lock lock(mutex_, 1s); lock && store_.enabled()) {
        step(shm::now(), true);
    }
}

void Planning::step(nanoseconds now, bool last) {
    const shm::Tuning tuning = membership_.slot().tuning.load();
    points_.set_mode(tuning.wanted_mode());
    profiler_.set_wanted(store_.enabled() || tuning.slo() != Deadline{});
    publish_demand(tuning.slo(), now);

    const std::uint64_t submissions = activity_.snapshot().submissions();
    const bool has_worked = std::exchange(submissions_seen_, submissions) != submissions;
    const bool needs_profile = membership_.gate().outranked() || estimator_.lacks_gpu_time();
    auto workload = last && profile_.workload.launches.empty() ? profiler_.finish()
                                                               : profiler_.step(has_worked, needs_profile);
    const bool new_workload = workload.has_value();
    if (workload) {
        profile_.workload = std::move(*workload);
    }
    profiler_.update_costs(profile_.costs);
    profile_.priority = membership_.status().priority();
    profile_.kind = points_.uses_gates() ? predictor::PointKind::gate : predictor::PointKind::sync;
    profile_.slo = tuning.slo();

    predictor::Situation situation{profile_.priority, std::nullopt, profile_.kind, profile_.costs,
                                   read_rivals(now)};
    Grounds grounds{tuning, {profile_.priority}};
    for (const predictor::Rival& rival : situation.rivals) {
        grounds.ranks.insert(grounds.ranks.end(), {rival.priority, rival.demand.deadline ? 1 : 0});
    }
    if (has_worked || new_workload || grounds != grounds_) {
        grounds_ = std::move(grounds);
        situation.deadline = predictor::deadline_for(profile_.workload, profile_.slo);
        plan(situation, tuning.spacing());
    }

    if (store_.enabled() && (last || now >= next_save_) &&
        (submissions != submissions_saved_ || new_workload)) {
        submissions_saved_ = submissions;
        next_save_ = now + save_interval;
        profile_.kernels = profiler_.durations().kernels.durations();
        store_.save(profile_);
    }
}

void Planning::publish_demand(const Deadline& slo, nanoseconds now) {
    const Activity::History history = activity_.history(SIZE_MAX);
    membership_.slot().usage.store(to_usage(history.bursts, device_, now));
    estimator_.update(history.bursts, history.total - std::exchange(bursts_seen_, history.total), slo, now);
    const predictor::Demand& demand = estimator_.demand();
    // The profile keeps the rate at which it last served.
    const double rate_hz = demand.rate_hz > 0 ? demand.rate_hz : profile_.demand.rate_hz;
    profile_.demand = demand;
    profile_.demand.rate_hz = rate_hz;
    membership_.set_deadline(demand.deadline.value_or(0ns));

    unsigned others = 0;
    membership_.any_other(now, policy::forgotten_after, [&others](const shm::Slot&, shm::Status) {
        ++others;
        return false;
    });
    const auto leniency = estimator_.safe_without_holding(others);
    activity_.set_leniency(leniency);

    shm::DemandNotice notice = to_notice(demand);
    notice.misses = static_cast<std::uint32_t>(estimator_.misses());
    notice.lenient = leniency ? 1 : 0;
    membership_.slot().demand.store(notice);

    const nanoseconds least = demand.latency + (others > 0 ? demand.switch_cost : 0ns);
    const bool out_of_reach =
        history.total > 0 && demand.latency > 0ns && demand.deadline && *demand.deadline < least;
    if (has_become_certain(own_deadline_failures_, out_of_reach)) {
        log(LogLevel::warn,
            "the deadline of {:.2f} ms cannot be met: a request takes {:.2f} ms even undisturbed, and "
            "{:.2f} ms more when it has to take the GPU over; raise DEFT_SLO",
            in_ms(demand.deadline.value_or(0ns)), in_ms(demand.latency), in_ms(demand.switch_cost));
    }
}

std::vector<predictor::Rival> Planning::read_rivals(nanoseconds now) const {
    const int priority = membership_.status().priority();
    const bool has_deadline = profile_.demand.deadline.has_value();
    std::vector<predictor::Rival> rivals;
    membership_.any_other(now, policy::forgotten_after, [&](const shm::Slot& slot, shm::Status status) {
        const predictor::Demand demand = from_notice(slot.demand.load());
        if (predictor::preempts(status.priority(), priority, has_deadline && demand.deadline)) {
            rivals.push_back({status.priority(), demand});
        }
        return false;
    });
    std::stable_sort(rivals.begin(), rivals.end(),
                     [](const auto& a, const auto& b) { return a.priority > b.priority; });
    return rivals;
}

void Planning::plan(const predictor::Situation& situation, const Spacing& setting) {
    const predictor::Workload& workload = profile_.workload;
    if (workload.launches.empty() || situation.rivals.empty()) {
        points_.set_spacing(setting);
        membership_.slot().forecast.store({});
        membership_.slot().obstacle.store({});
        return;
    }
    const Spacing spacing = setting == Spacing{} ? predictor::choose_spacing(workload, situation) : setting;
    points_.set_spacing(spacing);
    shm::Forecast forecast =
        to_forecast(workload, situation, predictor::predict(workload, situation, spacing));
    forecast.obstacle_us = report_obstacle(situation);
    membership_.slot().forecast.store(forecast);
}

std::uint32_t Planning::report_obstacle(const predictor::Situation& situation) {
    const auto obstacle = predictor::find_obstacle(profile_.workload, situation);
    const bool warn = has_become_certain(obstacle_sightings_, obstacle.has_value());
    if (!obstacle) {
        membership_.slot().obstacle.store({});
        return 0;
    }
    const predictor::Launch& launch = profile_.workload.launches[obstacle->launch];
    const std::string& name = profile_.workload.names[launch.name];
    membership_.slot().obstacle.store(name);
    if (warn) {
        const predictor::Demand& demand = situation.rivals[obstacle->rival].demand;
        log(LogLevel::warn,
            "a more urgent process cannot always meet its deadline of {:.2f} ms: it has {:.2f} ms to spare, "
            "and {} runs for {:.2f} ms, so about {:.0f}% of its requests will miss; use smaller batches "
            "here, "
            "or raise its DEFT_SLO",
            in_ms(demand.deadline.value_or(0ns)), in_ms(std::max(demand.slack(), 0ns)), name,
            in_ms(launch.gpu_time), obstacle->misses * 100);
    }
    return shm::to_micros(launch.gpu_time);
}

}  // namespace deft::scheduling
