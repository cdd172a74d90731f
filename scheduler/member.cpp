#include "scheduler/member.hpp"

#include <algorithm>
#include <utility>

#include "config/account.hpp"
#include "config/job.hpp"
#include "support/program_name.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

shm::Applicant applicant_for(const GpuDescription& gpu, const Options& options, const Accounts& accounts) {
    shm::Applicant applicant{options.name.empty() ? program_name() : options.name, options.priority,
                             options.min_share, shm::Tuning::of(options.mode, options.spacing, options.slo)};
    applicant.version = DEFT_VERSION;
    applicant.job = own_job();
    const Account& account = accounts.share;
    applicant.account = account.id;
    applicant.account_kind = account.kind;
    applicant.account_name = account.name;
    applicant.limited_account = accounts.limited.id;
    applicant.terms = {options.shares.on ? 1U : 0U, shm::to_thousandths(options.shares.account_weight),
                       shm::to_thousandths(options.shares.weight), shm::Terms::to_ppm(options.compute_limit),
                       shm::Terms::to_ppm(options.ceilings.compute)};
    applicant.runs_beside = gpu.runs_beside;
    return applicant;
}

}  // namespace

Member::Member(const GpuDescription& gpu, const Options& options, const Accounts& accounts, Backend& backend)
    : Member(gpu, options, accounts, backend, applicant_for(gpu, options, accounts)) {}

Member::Member(const GpuDescription& gpu, const Options& options, const Accounts& accounts, Backend& backend,
               const shm::Applicant& applicant)
    : membership_(first_slot(options.dir, gpu.uuid), applicant),
      shares_(membership_, meter_, options.min_share),
      terms_(membership_, applicant, accounts.user, options.may_observe),
      tracker_(membership_, meter_, shares_, options.request),
      poller_(membership_, backend, tracker_, meter_, shares_),
      keeper_(membership_, tracker_, options.dir, gpu.uuid, applicant),
      neighbours_(membership_, keeper_.dir(), gpu.uuid),
      ranks_(membership_, meter_, neighbours_),
      planner_(membership_, backend, tracker_, profiler_, ProfileStore(options, gpu.model)),
      backend_(backend),
      usage_(options, applicant.name, gpu.uuid, shm::now()),
      marked_range_(options.request.range) {
    if (!options.trace.empty()) {
        tracer_.emplace(membership_, tracker_, options.trace, gpu.number);
    }
}

void Member::prepare() {
    terms_.take_over(keeper_.dir(), keeper_.uuid());
    planner_.step(shm::now());
    neighbours_.check(shm::now());
}

void Member::watchdog_round() {
    shm::Control& control = membership_.control();
    const std::uint32_t rings = control.doorbell.load();
    const nanoseconds now = shm::now();
    if (const unsigned rejoins = keeper_.rejoins(); std::exchange(rejoins_seen_, rejoins) != rejoins) {
        shares_.restart();
        poller_.slot_changed();
    }
    tracker_.note_late_end(now);
    const policy::Verdict verdict = membership_.beat(now);

    publish_gpu_time();
    membership_.statistics().recent_use_ppm.store(
        shm::Terms::to_ppm(recent_use_.update(shares_.spent(), now)), std::memory_order_relaxed);
    note_sharing(now);
    const nanoseconds idle = tracker_.idle_in_need();
    if (const nanoseconds more = idle - std::exchange(idle_counted_, idle); verdict.outranks) {
        count_waste(more, now);
    }
    nanoseconds pause = shares_.step(verdict, now);
    pause = std::min(pause, terms_.step(shares_.spent(), shares_.kernel_unseen(), now));
    pause = std::min(pause, ranks_.step(now));

    // The poller sleeps while nobody waits for it, though the end of a burst and its timings must show some
    // time.
    const bool has_slice = verdict.has_slice && verdict.wait == policy::Wait::none;
    const WorkTracker::Snapshot work = tracker_.snapshot();
    if ((now >= next_poll_ || has_slice) &&
        (std::exchange(work_polled_, work) != work || membership_.status().is(shm::Status::in_burst) ||
         has_unfinished_work())) {
        next_poll_ = now + policy::awake_within;
        poller_.wake();
    }
    shm::futex_wait(control.doorbell, rings, pause);
}

void Member::publish_gpu_time() {
    meter_.read_reports();
    // Tools take it for a counter, so a correction downwards waits until it has been made up.
    auto& published = membership_.statistics().gpu_time_ns;
    std::uint64_t seen = published.load(std::memory_order_relaxed);
    for (const nanoseconds total = meter_.gpu_time();
         shm::age(seen, total) > 0ns &&
         !published.compare_exchange_weak(seen, shm::to_word(total), std::memory_order_relaxed);) {
    }
}

void Member::finish_metering() {
    poller_.finish();
    publish_gpu_time();
    metering_finished_.ring();
}

void Member::note_sharing(nanoseconds now) {
    if (!membership_.status().is(shm::Status::has_work)) {
        return;
    }
    if (const unsigned others = membership_.others_running(now); others > 0 && membership_.gate().open()) {
        meter_.note_sharing({now, others});
    }
}

void Member::count_waste(nanoseconds idle, nanoseconds now) {
    const int priority = membership_.status().priority();
    nanoseconds held{0};
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, shm::Status other) {
        held += other.priority() <= priority
                    ? shm::waits_of(slot.control, now).held() % (policy::never / shm::slot_count)
                    : 0ns;
    });
    // Idle time is wasted only as far as someone was held meanwhile.
    const nanoseconds newly_held = held - std::exchange(others_held_, held);
    const nanoseconds wasted = std::min(idle, newly_held);
    if (wasted > 0ns) {
        membership_.statistics().wasted_ns.fetch_add(shm::to_word(wasted), std::memory_order_relaxed);
    }
}

void Member::planner_round() {
    planner_doorbell_.sleep(100ms);
    if (!membership_.has_left()) {
        keeper_.check(shm::now());
        neighbours_.check(shm::now());
        planner_.step(shm::now());
        UsageKeeper::Reading reading = read_usage();
        reading.memory_bytes = membership_.status().is(shm::Status::parked) ? 0 : backend_.allocated_bytes();
        usage_.step(reading);
    }
}

UsageKeeper::Reading Member::read_usage() {
    const nanoseconds now = shm::now();
    return {.at = now,
            .gpu_time = meter_.gpu_time(),
            .held = shm::waits_of(membership_.control(), now).held(),
            .misses = planner_.misses(),
            .has_table = !membership_.locked().is_private()};
}

void Member::finish_planning() {
    // The record comes first, and does not wait long: the others may need a lock that the exit has
    // interrupted.
    metering_finished_.sleep(200ms);
    const UsageKeeper::Reading reading = read_usage();
    usage_.finish(reading);
    planner_.finish();
    if (planner_.misses() != reading.misses) {
        usage_.finish(read_usage());
    }
    report_requests();
}

void Member::report_requests() const {
    using Milliseconds = std::chrono::duration<double, std::milli>;
    const RequestTotals totals = tracker_.request_totals();
    if (totals.misses > 0) {
        log(LogLevel::warn,
            "{} of {} requests missed the deadline of {:.2f} ms, and the slowest took {:.2f} ms; DEFT_TRACE "
            "shows what was in the way",
            totals.misses, totals.requests, Milliseconds(totals.worst_miss.missed_deadline).count(),
            Milliseconds(totals.worst_miss.length).count());
    } else if (!marked_range_.empty() && totals.requests == 0 && tracker_.log(0).total > 0) {
        log(LogLevel::warn,
            "no GPU work was launched in an NVTX range named \"{}\", so no request was counted; check the "
            "name "
            "in DEFT_REQUEST",
            marked_range_);
    }
}

void Member::tracer_round() {
    if (tracer_) {
        tracer_->round();
    }
}

void Member::finish_trace() {
    if (tracer_) {
        tracker_.finish();
        tracer_->finish();
    }
}

void Member::leave() {
    membership_.leave();
    poller_.wake();
    planner_doorbell_.ring();
}

}  // namespace deft::scheduler
