#include "scheduler/planning/planner.hpp"

#include <algorithm>
#include <utility>

#include "predictor/product_cuts.hpp"
#include "scheduler/may_hold.hpp"
#include "scheduler/planning/traffic_notice.hpp"
#include "shm/table/gates.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr nanoseconds first_save_after = 2s;
constexpr nanoseconds save_interval = 10s;
constexpr nanoseconds latency_window = 10s;
/// Stands in for a factor until the latency is known, which it may be only once the process goes first.
constexpr nanoseconds provisional_deadline = 100ms;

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

shm::UsageNotice to_usage(std::span<const predictor::Burst> bursts,
                          std::span<const predictor::Request> requests,
                          std::optional<std::uint64_t> allocated, nanoseconds now) {
    const auto percentile = [now](std::span<const predictor::Burst> latest, std::size_t percent) {
        return shm::to_micros(predictor::length_percentile(latest, percent, now - latency_window));
    };
    return {percentile(bursts, 50), percentile(bursts, 99),
            allocated ? static_cast<std::uint32_t>((*allocated >> 20U) + 1) : 0, percentile(requests, 50),
            percentile(requests, 99)};
}

/// A process could run past a pause, or past a weight or limit of root's, by placing hardly any points.
shm::Tuning tuning_of(const shm::Statistics& statistics) {
    using shm::Setting;
    constexpr std::uint32_t most_kernels = 16;
    shm::Tuning tuning = statistics.tuning.load();
    const shm::Terms terms = statistics.terms.load();
    if ((terms.paused != 0 || (terms.by_root & Setting::of_shares) != 0) &&
        (tuning.spacing_kernels > most_kernels || tuning.spacing().time > policy::slice)) {
        tuning.spacing_kernels = tuning.spacing_us = 0;
    }
    return tuning;
}

}  // namespace

Planner::Planner(const shm::Membership& membership, Backend& backend, WorkTracker& tracker,
                 Profiler& profiler, ProfileStore store)
    : membership_(membership),
      backend_(backend),
      tracker_(tracker),
      profiler_(profiler),
      store_(std::move(store)),
      profile_(store_.load()),
      estimator_(profile_.traffic),
      next_save_(shm::now() + first_save_after) {
    for (const auto& [key, duration] : profile_.kernels) {
        profiler_.durations().kernels.seed(key, duration);
    }
}

void Planner::finish() {
    tracker_.finish();
    misses_ = tracker_.request_totals().misses;
    if (store_.enabled()) {
        step(shm::now(), true);
    }
}

void Planner::step(nanoseconds now, bool last) {
    const shm::Tuning tuning = tuning_of(membership_.statistics());
    profile_.kind =
        backend_.use_mode(tuning.wanted_mode() == Mode::observe ? Mode::automatic : tuning.wanted_mode());
    profiler_.set_wanted(store_.enabled() || tuning.slo() != Deadline{});
    publish_traffic(tuning.slo(), now);

    const std::uint64_t submissions = tracker_.snapshot().submissions();
    const bool has_worked = std::exchange(submissions_seen_, submissions) != submissions;
    const bool needs_profile = membership_.gate().outranked();
    if (tracker_.take_surprise() && now >= next_doubt_) {
        profiler_.durations().kernels.doubt();
        next_doubt_ = now + doubt_interval_;
        doubt_interval_ = std::min<nanoseconds>(2 * doubt_interval_, 1min);
    }
    if (profiler_.planned_work().outdated()) {
        workload_outdated_ = true;
        spacing_.store(setting_.load(std::memory_order_relaxed), std::memory_order_relaxed);
        profiler_.start_over();
    }
    auto workload = last && profile_.workload.launches.empty() ? profiler_.finish()
                                                               : profiler_.step(has_worked, needs_profile);
    const bool new_workload = workload.has_value();
    if (workload) {
        profile_.workload = std::move(*workload);
        workload_outdated_ = false;
    }
    profiler_.update_costs(profile_.costs);
    profile_.priority = membership_.status().priority();
    profile_.slo = tuning.slo();

    predictor::Situation situation{profile_.priority, std::nullopt, profile_.kind, profile_.costs,
                                   read_rivals(now)};
    Grounds grounds{tuning, {profile_.priority}};
    for (const predictor::Rival& rival : situation.rivals) {
        grounds.ranks.insert(grounds.ranks.end(), {rival.priority, rival.traffic.deadline ? 1 : 0});
    }
    if (has_worked || new_workload || grounds != grounds_) {
        grounds_ = std::move(grounds);
        situation.deadline = predictor::deadline_for(profile_.workload, profile_.slo);
        plan(situation, tuning.spacing());
    }
    plan_pieces(std::move(situation.rivals), now);

    if (store_.enabled() && (last || now >= next_save_) &&
        (submissions != submissions_saved_ || new_workload)) {
        submissions_saved_ = submissions;
        next_save_ = now + save_interval;
        profile_.kernels = profiler_.durations().kernels.durations();
        store_.save(profile_);
    }
}

void Planner::publish_traffic(const Deadline& slo, nanoseconds now) {
    const WorkTracker::Log history = tracker_.request_log(SIZE_MAX);
    membership_.statistics().usage.store(
        to_usage(tracker_.log(SIZE_MAX).bursts, history.bursts, backend_.allocated_bytes(), now));
    estimator_.update(history.bursts, history.total - std::exchange(requests_seen_, history.total), slo, now);
    const predictor::Traffic& traffic = estimator_.traffic();
    // The profile keeps the rate at which it last served.
    const double rate_hz = traffic.rate_hz > 0 ? traffic.rate_hz : profile_.traffic.rate_hz;
    profile_.traffic = traffic;
    profile_.traffic.rate_hz = rate_hz;

    unsigned others = 0;
    membership_.for_each_other(now, policy::forgotten_after,
                               [&others](const shm::Slot&, shm::Status) { ++others; });
    const auto grace = estimator_.safe_without_holding(others);
    const nanoseconds stopping_time = note_company(now);
    tracker_.set_deadline(traffic.deadline.value_or(slo != Deadline{} ? provisional_deadline : 0ns),
                          grace.value_or(estimator_.time_to_gather(stopping_time)), estimator_.miss_rule());

    shm::TrafficNotice notice = to_notice(traffic);
    misses_ = tracker_.request_totals().misses;
    notice.misses = static_cast<std::uint32_t>(misses_);
    notice.holds_nobody = grace ? 1 : 0;
    membership_.statistics().traffic.store(notice);

    const nanoseconds switches = traffic.bursts * traffic.switch_cost;
    const nanoseconds least = traffic.latency + (others > 0 ? switches : 0ns);
    const bool out_of_reach =
        history.total > 0 && traffic.latency > 0ns && traffic.deadline && *traffic.deadline < least;
    if (has_become_certain(own_deadline_failures_, out_of_reach)) {
        log(LogLevel::warn,
            "the deadline of {:.2f} ms cannot be met: a request takes {:.2f} ms even undisturbed, and "
            "{:.2f} ms more when it has to take the GPU over; raise DEFT_SLO",
            in_ms(traffic.deadline.value_or(0ns)), in_ms(traffic.latency), in_ms(switches));
    }
}

nanoseconds Planner::note_company(nanoseconds now) {
    using std::chrono::microseconds;
    const shm::Status own = membership_.status();
    const policy::Company unknown;
    policy::Company company{0, 0ns, 0ns};
    nanoseconds stopping_time{0};
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, shm::Status other) {
        const bool busy = shm::age(slot.control.worked_at.load(std::memory_order_relaxed), now) < 1s;
        if (!busy || other.is(shm::Status::paused) || !may_hold(own, other)) {
            return;
        }
        const shm::Forecast forecast = slot.statistics.forecast.load();
        const auto or_unknown = [&](std::uint32_t micros, nanoseconds otherwise) {
            return forecast.mean_delay_us != 0 ? microseconds(micros) : otherwise;
        };
        const nanoseconds mean = or_unknown(forecast.mean_delay_us, unknown.mean_delay);
        // Not the very worst case: the GPU idles from the moment at which they really stop.
        const nanoseconds long_delay =
            or_unknown(std::min(forecast.p99_delay_us / 2, forecast.mean_delay_us) * 2, unknown.long_delay);
        company = {std::min(company.count + 1, policy::smallest_crowd - 1),
                   std::max(company.mean_delay, mean), std::max(company.long_delay, long_delay)};
        stopping_time = std::max(stopping_time, or_unknown(forecast.stopping_time_us, unknown.long_delay));
    });
    tracker_.set_company(company.count > 0 ? std::optional(company) : std::nullopt);
    return stopping_time;
}

std::vector<predictor::Rival> Planner::read_rivals(nanoseconds now) const {
    const shm::Status own = membership_.status();
    std::vector<predictor::Rival> rivals;
    membership_.for_each_other(now, policy::forgotten_after, [&](const shm::Slot& slot, shm::Status status) {
        const predictor::Traffic traffic = from_notice(slot.statistics.traffic.load());
        if (may_hold(status, own)) {
            rivals.push_back({status.priority(), traffic});
        }
    });
    std::stable_sort(rivals.begin(), rivals.end(),
                     [](const auto& a, const auto& b) { return a.priority > b.priority; });
    return rivals;
}

void Planner::plan_pieces(std::vector<predictor::Rival> rivals, nanoseconds now) {
    const auto is_quiet = [](const predictor::Rival& rival) { return rival.traffic.rate_hz <= 0; };
    const bool all_quiet = std::ranges::all_of(rivals, is_quiet);
    // If none is serving, the pieces are for those that once did.
    std::erase_if(rivals, [&](const predictor::Rival& rival) {
        return all_quiet ? rival.traffic.latency == 0ns : is_quiet(rival);
    });
    // A rival's rate takes up to two steps to arrive here. Until then, a hold after a calm shows that its
    // requests have begun again.
    auto& held = held_at_steps_;
    held = {held[1], held[2], shm::waits_of(membership_.control(), now).held()};
    const nanoseconds next_hold = held[0] == held[1] ? held[1] + 1ns : policy::never;
    cuts_from_.store(all_quiet ? next_hold : 0ns, std::memory_order_relaxed);
    piece_time_.store(predictor::piece_time_for(spacing(), rivals), std::memory_order_relaxed);
}

nanoseconds Planner::piece_time() const {
    const nanoseconds time = piece_time_.load(std::memory_order_relaxed);
    const bool is_due = time != 0ns && shm::waits_of(membership_.control(), shm::now()).held() >=
                                           cuts_from_.load(std::memory_order_relaxed);
    return is_due ? time : 0ns;
}

void Planner::plan(const predictor::Situation& situation, const Spacing& setting) {
    const predictor::Workload& workload = profile_.workload;
    setting_.store({setting.kernels, shm::to_micros(setting.time)}, std::memory_order_relaxed);
    const bool plans = !workload.launches.empty() && !workload_outdated_ && !situation.rivals.empty();
    const Spacing spacing =
        plans && setting == Spacing{} ? predictor::choose_spacing(workload, situation) : setting;
    spacing_.store({spacing.kernels, shm::to_micros(spacing.time)}, std::memory_order_relaxed);
    if (!plans) {
        membership_.statistics().forecast.store({});
        membership_.statistics().obstacle.store({});
        return;
    }
    shm::Forecast forecast =
        to_forecast(workload, situation, predictor::predict(workload, situation, spacing));
    forecast.obstacle_us = report_obstacle(situation);
    membership_.statistics().forecast.store(forecast);
}

std::uint32_t Planner::report_obstacle(const predictor::Situation& situation) {
    const auto obstacle = predictor::find_obstacle(profile_.workload, situation);
    const bool warn = has_become_certain(obstacle_sightings_, obstacle.has_value());
    if (!obstacle) {
        membership_.statistics().obstacle.store({});
        return 0;
    }
    const predictor::Launch& launch = profile_.workload.launches[obstacle->launch];
    const std::string& name = profile_.workload.names[launch.name];
    membership_.statistics().obstacle.store(name);
    if (warn) {
        const predictor::Traffic& traffic = situation.rivals[obstacle->rival].traffic;
        log(LogLevel::warn,
            "a more urgent process cannot always meet its deadline of {:.2f} ms: it has {:.2f} ms to spare, "
            "and {} runs for {:.2f} ms, so about {:.0f}% of its requests will miss; use smaller batches "
            "here, "
            "or raise its DEFT_SLO",
            in_ms(traffic.deadline.value_or(0ns)), in_ms(std::max(traffic.slack(), 0ns)), name,
            in_ms(launch.gpu_time), obstacle->misses * 100);
    }
    return shm::to_micros(launch.gpu_time);
}

}  // namespace deft::scheduler
