#include "scheduler/work_tracker.hpp"

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

#include "predictor/kernel_profile.hpp"
#include "scheduler/may_hold.hpp"
#include "shm/table/gates.hpp"

namespace deft::scheduler {

using namespace std::chrono_literals;
using shm::Status;
using std::chrono::nanoseconds;

namespace {

/// For how long in all a busy host may keep a thread from launching the rest of a burst.
constexpr nanoseconds most_hiccups = 10ms;
/// A host that waits later than this after its work has finished does not end its bursts by waiting.
constexpr nanoseconds prompt_wait = 1ms;

}  // namespace

bool WorkTracker::try_exclude_others() {
    Snapshot seen = snapshot();
    if (seen.open_calls() != 1 || !word_.compare_exchange_strong(seen.word_, seen.word_ | exclusive_bit)) {
        return false;
    }
    excluding = this;
    return true;
}

void WorkTracker::wait_for_admission() {
    if (excluding == this) {
        return;
    }
    // Bounded, since the other thread's stream may be full, and waiting for this one's work.
    const nanoseconds limit = shm::now() + 1s;
    while ((word_.load() & exclusive_bit) != 0 && shm::now() < limit) {
        std::this_thread::sleep_for(10us);
    }
    // Or each later submission would wait as long. Nobody can exclude anew while this call is open.
    admit_others();
}

WorkTracker::Change WorkTracker::work_arrives(std::uint64_t what) {
    const std::lock_guard lock(mutex_);
    if (snapshot().has_work()) {
        return Change::none;
    }
    const nanoseconds now = shm::now();
    const nanoseconds gap = now - history_.finished_at;
    const bool first = bursts_ == 0;
    const bool resumed = resumes_burst(what, now);
    if (!resumed) {
        begin_burst(now);
        note_first_launch(what);
    } else if (gap < history_.bridge) {
        history_.grace = 0ns;  // Requests that have queued up run together, and so share two switches.
    } else if (gap >= pause_.length()) {
        hiccups_left_ -= gap;
    }
    if (late_.in_stretch()) {
        history_.left_open_at = late_.open() ? std::optional(now) : std::nullopt;
    } else if (has_company()) {
        begin_stretch(what, now);
    }
    host_has_waited_.store(false, std::memory_order_relaxed);
    waited_late_ = false;
    history_.finished_at = history_.predicted_end = policy::never;
    shares_.work_arrives(now);
    publish(now);
    if (!resumed) {
        note_company(now);
    }
    if (!first) {
        // A gap that is given away costs the others a switch, and the next request its delay. What that has
        // to wait for is their gain, so it counts only where it is long.
        bridge_.observe(gap, std::max<nanoseconds>(2 * policy::switch_time, company_.mean_delay));
        constexpr nanoseconds split_request_penalty = 3ms;
        pause_.observe(gap, split_request_penalty);
    }
    word_.fetch_or(has_work_bit);  // Last, so that other threads wait for the gates to close too.
    return resumed ? Change::burst_resumed : Change::burst_began;
}

void WorkTracker::note_first_launch(std::uint64_t what) {
    const std::uint64_t last = std::exchange(began_with_, what);
    std::ranges::replace(awaited_, last, std::uint64_t{0});
    awaited_[bursts_ % awaited_.size()] =
        host_has_waited_.load(std::memory_order_relaxed) && !waited_late_ ? last : 0;
    hiccups_left_ = what != 0 && std::ranges::count(awaited_, what) > 0 ? most_hiccups : 0ns;
}

bool WorkTracker::resumes_burst(std::uint64_t what, nanoseconds now) const {
    const nanoseconds gap = now - history_.finished_at;
    if (!burst_open_ || requests_.separates(gap)) {
        return false;
    }
    if (what != began_with_) {
        return history_.in_burst(now);
    }
    // Work that begins as the burst did is likely to be the next request, above all after a wait.
    return gap < history_.bridge ||
           (gap < pause_.length() && !host_has_waited_.load(std::memory_order_relaxed));
}

void WorkTracker::begin_stretch(std::uint64_t what, nanoseconds now) {
    late_.begin(what);
    in_stretch_.store(true);
    if (waiters_.load() != 0 || query_failed_.load()) {
        late_.close();
    }
    history_.left_open_at = late_.open() ? std::optional(now) : std::nullopt;
}

void WorkTracker::end_stretch(nanoseconds now) {
    late_.end(now);
    in_stretch_.store(false);
    history_.left_open_at.reset();
}

void WorkTracker::launching(std::uint64_t what, nanoseconds cost, policy::Known known) {
    const std::lock_guard lock(mutex_);
    const nanoseconds now = shm::now();
    if (!late_.in_stretch()) {
        begin_stretch(what, now);
    }
    late_.launch(now, cost, known);
    account_.launch(now, known != policy::Known::nothing ? cost : policy::never);
    history_.left_open_at = late_.open() ? std::optional(now) : std::nullopt;
    publish(now);
}

void WorkTracker::wait_begins() {
    waiters_.fetch_add(1);
    shares_.wait_begins();
    host_needs_work();
    if (membership_.gate().outranked() && snapshot().has_work()) {
        expect_end();
    }
}

void WorkTracker::expect_end() {
    const nanoseconds now = shm::now();
    const nanoseconds backlog = meter_.backlog();
    // Generous, since others may have time slices meanwhile.
    expected_end_.store(
        now - shm::waits_of(membership_.control(), now).total() + backlog + backlog / 8 + 2 * policy::slice,
        std::memory_order_relaxed);
    if (backlog <= policy::slice && !membership_.status().is(Status::finishes_soon)) {
        set_finishes_soon(true);
    }
}

void WorkTracker::note_late_end(nanoseconds now) {
    if (membership_.status().is(Status::finishes_soon) &&
        now - shm::waits_of(membership_.control(), now).total() >
            expected_end_.load(std::memory_order_relaxed)) {
        set_finishes_soon(false);
    }
}

void WorkTracker::set_finishes_soon(bool value) {
    if (membership_.set_flag(Status::finishes_soon, value) && membership_.gate().has_slice()) {
        shm::settle_all_gates(membership_.table());
    }
}

void WorkTracker::queried(bool finished) {
    query_failed_.store(!finished && snapshot().has_work());
    host_needs_work();
}

void WorkTracker::host_needs_work() {
    const bool first = !host_has_waited_.exchange(true, std::memory_order_relaxed);
    if (in_stretch_.load() || (first && !snapshot().has_work())) {
        const std::lock_guard lock(mutex_);
        const nanoseconds now = shm::now();
        waited_late_ = waited_late_ || (first && now - prompt_wait > history_.finished_at);
        history_.pause = pause_.length();
        history_.left_open_at.reset();
        publish(now);  // First, since learning takes a moment.
        end_stretch(now);
    }
}

void WorkTracker::begin_burst(nanoseconds now) {
    end_burst();  // One whose bridge ran out unseen.
    shm::Statistics& statistics = membership_.statistics();
    statistics.bursts.fetch_add(1, std::memory_order_relaxed);
    if (published_.in_need && !published_.in_burst && published_.demand.covers(now)) {
        statistics.anticipated.fetch_add(1, std::memory_order_relaxed);
    }
    membership_.control().burst_since.store(shm::to_word(now), std::memory_order_relaxed);
    shares_.burst_begins(now);
    history_.burst_start = now;
    history_.head_start = now - requests_.burst_begins(now);
    history_.grace = requests_.open() ? history_.grace : next_grace_;
    history_.next_burst.reset();

    burst_open_ = true;
    ++bursts_;
    submissions_before_ = snapshot().submissions();
    gpu_time_before_ = meter_.finished();
    held_before_ = account_.held(now);
    waited_before_ = shm::waits_of(membership_.control(), now).total();
    latest() = {};
    latest().start = now;
}

void WorkTracker::note_company(nanoseconds now) {
    predictor::Burst& burst = latest();
    const Status own = membership_.status();
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, Status other) {
        // One that will be held in time does not lengthen the burst.
        const bool held_later = history_.left_open_at && history_.grace == 0ns && may_hold(own, other);
        if (other.is(Status::in_burst) && !other.is(Status::paused)) {
            burst.contended = true;
            burst.beside = slot.index;
        }
        burst.time_sliced = burst.time_sliced || (other.is(Status::has_work) && !held_later &&
                                                  shm::Gate{slot.control.gate.load()}.open());
    });
    burst.delay = burst.contended ? company_.mean_delay : 0ns;
}

nanoseconds WorkTracker::work_runs_out(Snapshot seen, nanoseconds now) {
    const std::lock_guard lock(mutex_);
    if (!seen.has_work() || seen.submitting() ||
        !word_.compare_exchange_strong(seen.word_, seen.word_ & ~has_work_bit)) {
        return policy::never;
    }
    history_.finished_at = now;
    history_.bridge = bridge_.length();
    // A host that ends such bursts by waiting, and has not waited yet, is only slow to launch the rest.
    history_.pause =
        std::max(pause_.length(), host_has_waited_.load(std::memory_order_relaxed) ? 0ns : hiccups_left_);
    query_failed_.store(false);
    late_.work_runs_out(now);
    account_.work_runs_out(now);
    requests_.work_runs_out();
    predictor::Burst& burst = latest();
    burst.held = account_.held(now) - held_before_;
    burst.length = now - burst.start;
    const nanoseconds waited = shm::waits_of(membership_.control(), now).total();
    burst.waited = waited - waited_before_;
    burst.time_sliced = burst.time_sliced || waited != waited_before_;
    burst.gpu_time = meter_.finished() - gpu_time_before_;
    // Only the size of the count, which may depend on the data.
    burst.kind = predictor::combine(
        first_work_.load(std::memory_order_relaxed),
        static_cast<std::uint64_t>(std::countl_zero(seen.submissions() - submissions_before_)));
    ++burst.waits;
    if (now - waited > expected_end_.exchange(policy::never, std::memory_order_relaxed) &&
        meter_.sharing().at < now - policy::stopped_after) {
        surprised_.store(true, std::memory_order_relaxed);
    }
    shares_.work_runs_out(now);
    publish(now);  // Last, since it may end the burst and make a request of it.
    return published_.in_need ? history_.bridge : policy::never;
}

void WorkTracker::end_burst() {
    if (std::exchange(burst_open_, false)) {
        end_stretch(policy::never);
        shares_.burst_ends(history_.finished_at + history_.bridge);
        membership_.statistics().burst_lengths.add(latest().length);
        requests_.burst_ends(latest(), began_with_);
    }
}

void WorkTracker::publish(nanoseconds now) {
    policy::Demand demand = policy::demand_at(history_, now);
    // A demand that goes on keeps its start: a member that read the clock earlier must still find it covered.
    if (published_.in_need && demand.covers(now)) {
        demand.from = std::min(demand.from, published_.demand.from);
    }
    if (demand.yields) {
        meter_.note_stall();
    }
    const Published next{demand, demand.covers(now), history_.has_work(),
                         burst_open_ && history_.in_burst(now)};
    if (next.in_need && !published_.in_need) {
        // Without company its launches are not followed, so the GPU counts as busy.
        const nanoseconds backlog = next.has_work ? late_.backlog(now) : 0ns;
        account_.hold_begins(now, has_company() ? company_.mean_delay + backlog : policy::never);
    } else if (published_.in_need && !next.in_need) {
        account_.hold_ends(now);
    }
    idle_in_need_.store(account_.idle(), std::memory_order_relaxed);
    if (next != published_) {
        announce(std::exchange(published_, next));
    }
    if (!next.in_burst) {
        end_burst();
    }
}

void WorkTracker::announce(const Published& before) {
    const Published& next = published_;
    const policy::Demand& demand = next.demand;
    membership_.publish(demand,
                        (next.has_work ? Status::has_work : 0) | (next.in_burst ? Status::in_burst : 0));

    // Across a bridged gap no gate changes. The clock is read anew, since another member may have seen the
    // old demand end before the new one was there.
    const bool unbroken = before.in_need && next.in_need && before.demand.due_at == demand.due_at &&
                          before.demand.yields == demand.yields && before.demand.covers(shm::now());
    // Sequentially consistent: either this sees the flag, or whoever set it sees what was just published.
    const bool outranked = shm::Gate{membership_.control().gate.load()}.outranked();
    if (!unbroken || outranked) {
        const bool concerns_equals =
            outranked || std::min(before.demand.due_at, demand.due_at) != policy::never;
        shm::settle_gates_below(membership_.table(),
                                membership_.status().priority() + (concerns_equals ? 1 : 0));
    }
}

nanoseconds WorkTracker::refresh(nanoseconds now, Snapshot seen, nanoseconds predicted_end) {
    const std::lock_guard lock(mutex_);
    history_.predicted_end = seen == snapshot() ? predicted_end : policy::never;
    // The caller read the clock before it had the lock, and a burst may have begun since.
    now = std::max(now, history_.burst_start);
    publish(now);
    const policy::Demand& demand = published_.demand;
    // A wait of the host may end the burst early.
    const nanoseconds burst_end =
        burst_open_ && !history_.has_work() ? std::min(history_.burst_end(), now + 1ms) : policy::never;
    const nanoseconds silent_at = history_.has_work() && history_.left_open_at
                                      ? *history_.left_open_at + policy::longest_silence
                                      : policy::never;
    const auto if_ahead = [now](nanoseconds time) { return now < time ? time : policy::never; };
    const nanoseconds request_end = burst_open_ ? policy::never : requests_.refresh(now);
    return std::min({if_ahead(demand.from), if_ahead(silent_at), demand.until, burst_end, request_end});
}

void WorkTracker::expect(std::uint64_t total, const std::optional<policy::Expectation>& next) {
    const std::lock_guard lock(mutex_);
    if (!burst_open_ && !requests_.open() && total == requests_.logged()) {
        history_.next_burst = next;
    }
}

void WorkTracker::set_deadline(nanoseconds deadline, nanoseconds grace, const predictor::MissRule& misses) {
    const std::lock_guard lock(mutex_);
    requests_.set_miss_rule(misses);
    history_.deadline = deadline;
    history_.grace = burst_open_ || requests_.open() ? std::min(history_.grace, grace) : grace;
    next_grace_ = grace;
    shares_.set_deadline(deadline);
    publish(shm::now());
    if (membership_.set_flag(Status::has_deadline, deadline > 0ns)) {
        shm::settle_all_gates(membership_.table());
    }
}

void WorkTracker::set_company(const std::optional<policy::Company>& company) {
    const std::lock_guard lock(mutex_);
    has_company_.store(company.has_value(), std::memory_order_relaxed);
    company_ = company.value_or(policy::Company{});
    late_.set_company(company_);
    if (!company) {
        late_.close();
    }
}

void WorkTracker::republish_after(const std::function<void()>& rejoin) {
    const std::lock_guard lock(mutex_);
    rejoin();
    membership_.control().burst_since.store(shm::to_word(history_.burst_start), std::memory_order_relaxed);
    membership_.set_flag(Status::has_deadline, history_.deadline > 0ns);
    published_ = {};
    account_.hold_ends(shm::now());
    publish(shm::now());
    shm::settle_all_gates(membership_.table());
}

WorkTracker::Log WorkTracker::log(std::size_t most) const {
    Log log;
    most = std::min(most, log_.size() - 1);
    log.bursts.reserve(most);  // Before the lock, which an urgent request may be about to need.
    const std::lock_guard lock(mutex_);
    log.total = bursts_ - (burst_open_ ? 1 : 0);
    for (std::uint64_t index = log.total - std::min<std::uint64_t>(log.total, most); index < log.total;
         ++index) {
        log.bursts.push_back(log_[index % log_.size()]);
    }
    if (burst_open_) {
        log.current = log_[log.total % log_.size()];
    }
    return log;
}

WorkTracker::Log WorkTracker::request_log(std::size_t most) const {
    Log log;
    most = std::min(most, log_.size() - 1);
    log.bursts.reserve(most);
    const std::lock_guard lock(mutex_);
    requests_.copy_log(most, log.bursts);
    log.total = requests_.logged();
    log.current = burst_open_ ? log_[(bursts_ - 1) % log_.size()] : requests_.open();
    return log;
}

RequestTotals WorkTracker::request_totals() const {
    const std::lock_guard lock(mutex_);
    return requests_.totals();
}

void WorkTracker::finish() {
    const std::lock_guard lock(mutex_);
    if (!history_.has_work()) {
        end_burst();
        requests_.close();
    }
}

}  // namespace deft::scheduler
