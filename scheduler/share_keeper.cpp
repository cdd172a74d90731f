#include "scheduler/share_keeper.hpp"

#include <algorithm>
#include <utility>

#include "support/relaxed.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using shm::Status;
using std::chrono::nanoseconds;

constexpr nanoseconds progress_interval = 200us;
constexpr nanoseconds deadline_interval = 5ms;

/// True if that changed the word.
bool publish(std::atomic<std::uint64_t>& word, nanoseconds time) {
    return word.exchange(shm::to_word(time)) != shm::to_word(time);
}

}  // namespace

void ShareKeeper::burst_begins(nanoseconds now) {
    if (const nanoseconds clock = burst_clock_.load(relaxed); clock >= 0ns) {
        burst_clock_.store(clock - now, relaxed);
    }
    shm::Control& control = membership_.control();
    if ((control.job_paid_until.load(relaxed) | control.account_paid_until.load(relaxed)) != 0) {
        shm::wake_watchdog(control);  // It pays for a limit in small steps.
    }
}

void ShareKeeper::burst_ends(nanoseconds now) {
    if (const nanoseconds clock = burst_clock_.load(relaxed); clock < 0ns) {
        burst_clock_.store(std::max(clock + now, 0ns), relaxed);
    }
}

nanoseconds ShareKeeper::time_run(nanoseconds now) const {
    const nanoseconds clock = burst_clock_.load(relaxed);
    return (clock < 0ns ? clock + now : clock) - shm::waits_of(membership_.control(), now).total();
}

ShareKeeper::Standing ShareKeeper::standing(nanoseconds now) const {
    const int priority = membership_.status().priority();
    const std::uint64_t account = membership_.control().account.load(relaxed);
    Standing equals;
    bool account_has_work = false;
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, Status status) {
        if (status.priority() != priority ||
            status.is(Status::runs_beside | Status::paused | Status::observes)) {
            return;
        }
        const nanoseconds time = shm::stored_time(slot.control.virtual_time.load()) % policy::never;
        const bool same_account = slot.control.account.load(relaxed) == account;
        if (!status.is(Status::has_work)) {
            equals.idle = std::max(equals.idle, time);
            equals.account = std::max(equals.account, same_account ? time : 0ns);
        } else if (shm::Gate{slot.control.gate.load()}.wait() != policy::Wait::for_limit) {
            equals.least = status.is(Status::leaves_gaps) ? equals.least : std::min(equals.least, time);
            account_has_work = account_has_work || same_account;
        }
    });
    equals.account = account_has_work ? 0ns : equals.account;
    return equals;
}

void ShareKeeper::work_arrives(nanoseconds now) const {
    if (!membership_.gate().outranked()) {
        return;
    }
    // It keeps what it was owed before the gap. Under shares it also goes first for one slice, so that a
    // short job waits for no round. Processes of one account that take turns go on from where the last one
    // stopped.
    const nanoseconds credit =
        std::max(lag_.load(relaxed), by_shares_.load(relaxed) ? weighted(policy::share_slice) : 0ns);
    const Standing equals = standing(now);
    auto& own = membership_.control().virtual_time;
    publish(own, policy::on_arrival(std::max(shm::stored_time(own.load()), equals.account), equals.level(),
                                    credit));
    membership_.set_flag(Status::leaves_gaps, host_is_slow_.load(relaxed) && waiters_.load(relaxed) == 0);
}

void ShareKeeper::wait_begins() {
    waiters_.fetch_add(1, relaxed);
    // Beside another member, the rest of its work would wait for one of the driver's time slices.
    if (membership_.set_flag(Status::leaves_gaps, false)) {
        shm::settle_all_gates(membership_.table());
    }
}

void ShareKeeper::work_runs_out(nanoseconds now) {
    if (membership_.gate().outranked()) {
        // At once, so that its next step does not get in first. The watchdog puts any error right.
        const nanoseconds since_step = meter_.finished() - metered_.load(relaxed);
        charge(spent() + std::clamp<nanoseconds>(since_step, 0ns, 2 * policy::slice), 0ns);
        lag_.store(note_lag(standing(now)), relaxed);
    }
}

nanoseconds ShareKeeper::note_lag(const Standing& equals) const {
    const nanoseconds lag = equals.level() - shm::stored_time(membership_.control().virtual_time.load());
    // Or a heavy member would lose a long kernel's time to a light one in each short gap between its steps.
    membership_.set_flag(Status::keeps_slice, by_shares_.load(relaxed) && lag > weighted(2 * policy::slice) &&
                                                  !host_is_slow_.load(relaxed));
    return std::max(lag, 0ns);
}

bool ShareKeeper::charge(nanoseconds spent, nanoseconds at_least) {
    nanoseconds charged = charged_.load(relaxed);
    const nanoseconds cost = spent - charged;
    if (cost <= 0ns || cost < at_least || !charged_.compare_exchange_strong(charged, spent, relaxed)) {
        return false;
    }
    constexpr nanoseconds largest_lump = 10s;
    const nanoseconds lump = std::min(cost, largest_lump);
    // Work that it does while nobody could hold it costs nothing.
    if (membership_.gate().outranked()) {
        lump_.store(std::max(lump, lump_.load(relaxed) * 7 / 8), relaxed);
        membership_.control().virtual_time.fetch_add(shm::to_word(weighted(lump)));
    }
    return true;
}

bool ShareKeeper::stay_near_equals(double turns, nanoseconds now) const {
    const Standing equals = standing(now);
    note_lag(equals);
    if (equals.least == policy::never) {
        return false;
    }
    auto& word = membership_.control().virtual_time;
    const nanoseconds own = shm::stored_time(word.load());
    const nanoseconds most = policy::furthest_ahead(equals.least, weight_.load(relaxed), lump_.load(relaxed));
    // A share that it could not use is not saved up. It keeps its turns of this round, or a heavy member
    // would lose them all whenever its host was slow for a moment.
    const bool cannot_use =
        host_is_slow_.load(relaxed) || membership_.gate().wait() >= policy::Wait::for_limit;
    const auto round = std::chrono::duration_cast<nanoseconds>(slice_length() * turns);
    const nanoseconds least = cannot_use ? equals.least - weighted(round) : 0ns;
    const nanoseconds wanted = std::min(std::max(own, least), most);
    return wanted != own && publish(word, wanted);
}

bool ShareKeeper::keep_slices(const policy::Verdict& verdict, nanoseconds ran, nanoseconds now) {
    const Status status = membership_.status();
    const bool open = verdict.wait == policy::Wait::none;
    const bool long_work = verdict.outranked && meter_.has_long_work();
    const bool runs_low = meter_.backlog() < policy::slice && waiters_.load(relaxed) == 0 && !long_work;
    // While it finishes soon, the next one's gate is open too.
    const bool in_slice = verdict.has_slice && open && !status.is(Status::finishes_soon);
    const policy::Progress progress{
        now,      ran,       meter_.finished(), open,
        in_slice, long_work, runs_low,          verdict.by_shares || verdict.wait == policy::Wait::for_limit};
    spending_.update(progress);
    metered_.store(progress.finished, relaxed);
    spent_.store(spending_.total(), relaxed);
    by_shares_.store(verdict.by_shares, relaxed);

    pace_.update(progress);
    host_is_slow_.store(pace_.is_slow(), relaxed);
    const bool leaves_gaps = pace_.is_slow() && runs_low;
    const bool changed = membership_.set_flag(Status::leaves_gaps, leaves_gaps);

    // The next one would be time-sliced with a long kernel, and pay for it. So the slice lasts until that
    // ends.
    const bool waits_for_kernels = verdict.has_slice && verdict.by_shares && progress.long_work;
    const nanoseconds overtime = spending_.total() - charged_.load(relaxed) - slice_length();
    const bool ends_slice =
        waits_for_kernels &&
        (status.is(Status::ends_slice) ? spending_.runs_on()
                                       : overtime >= 0ns && open && spending_.in_long_kernel());
    // It takes a moment to see whether the running kernel is a long one.
    const nanoseconds due = waits_for_kernels && open ? slice_length() + 3 * policy::slice : slice_length();
    const bool charged = !ends_slice && charge(spending_.total(), verdict.has_slice ? due : 0ns);
    return membership_.set_flag(Status::ends_slice, ends_slice) || changed ||
           (charged && (verdict.has_slice || leaves_gaps));
}

nanoseconds ShareKeeper::next_step_in(const policy::Verdict& verdict) const {
    const Status status = membership_.status();
    if (spending_.runs_on() && (verdict.has_slice || verdict.wait == policy::Wait::for_limit)) {
        return progress_interval;
    }
    if (verdict.has_slice && verdict.wait == policy::Wait::none) {
        const nanoseconds left = slice_length() - (spending_.total() - charged_.load(relaxed));
        return std::clamp<nanoseconds>(left, progress_interval, policy::slice);
    }
    if (verdict.has_slice || (spending_.runs_on() && verdict.by_shares) ||
        (pace_.is_slow() && status.is(Status::in_burst))) {
        return policy::slice;
    }
    const bool goes_by_deadline =
        status.is(Status::in_burst) && status.is(Status::has_deadline) && busy_equals() > 1;
    return goes_by_deadline ? deadline_interval : policy::heartbeat_interval;
}

policy::Share ShareKeeper::own_share(nanoseconds now) {
    const int priority = membership_.status().priority();
    const policy::Stake own = shm::stake_of(membership_.control());
    unsigned count = 0;
    stakes_[count++] = own;
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, Status status) {
        // Another account that is between two steps just now still has its claim.
        const bool between_steps =
            slot.control.account.load(relaxed) != own.account &&
            shm::age(slot.control.burst_since.load(relaxed), now) < policy::heartbeat_interval;
        const bool busy =
            (status.is(Status::in_burst) || between_steps) && !status.is(Status::paused | Status::observes);
        if (status.priority() == priority && busy && count < stakes_.size()) {
            stakes_[count++] = shm::stake_of(slot.control);
        }
    });
    busy_equals_.store(count, relaxed);
    return policy::share_among(std::span(stakes_).first(count), own);
}

double ShareKeeper::largest_min_share(nanoseconds now) const {
    double largest = min_share_;
    membership_.for_each_other(now, policy::stopped_after, [&largest](const shm::Slot& slot, Status status) {
        if (status.is(Status::has_work) &&
            shm::Gate{slot.control.gate.load()}.wait() == policy::Wait::for_priority) {
            largest = std::max(largest, shm::min_share_of(slot.control));
        }
    });
    return largest;
}

nanoseconds ShareKeeper::step(const policy::Verdict& verdict, nanoseconds now) {
    shm::Control& control = membership_.control();
    const nanoseconds ran = time_run(now);
    const policy::MinimumShare::Reading reading{now, shm::waits_of(control, now).for_priority,
                                                meter_.finished()};
    if (!books_) {
        books_ = Books{.minimum = {min_share_, reading}, .at = now, .ran = ran, .held = reading.held};
    }
    Books& books = *books_;
    const Status status = membership_.status();
    const bool contends = status.is(Status::in_burst) && (verdict.outranked || verdict.outranks);

    // Also while a process with a deadline is idle, since it pays off its lead only at the rate of its share.
    const policy::Share share =
        contends || ran != books.ran || books.budget.has_lead() ? own_share(now) : policy::Share{};
    if (contends) {
        weight_.store(share.weight, relaxed);
    }
    // The slot's totals may start anew, or miss a wait for a moment.
    ran_ += std::clamp(ran - books.ran, 0ns, std::max(now - books.at, 0ns));
    bool changed = keep_slices(verdict, ran_, now);
    changed = (contends && stay_near_equals(share.turns, now)) || changed;

    const nanoseconds had =
        now - std::exchange(books.at, now) - (reading.held - std::exchange(books.held, reading.held));
    const nanoseconds used = std::clamp(ran - std::exchange(books.ran, ran), 0ns, std::max(had, 0ns));
    // Past its share it does not go first, and has the GPU for only its part of the time that it runs.
    const bool time_sliced = books.budget.over_share() && !verdict.has_slice;
    books.budget.update(had, time_sliced ? used / busy_equals() : used, share.fraction,
                        deadline_.load(relaxed));
    changed = membership_.set_flag(Status::over_share,
                                   status.is(Status::has_deadline) && books.budget.over_share()) ||
              changed;

    books.minimum.update(reading, verdict, contends ? largest_min_share(now) : min_share_);
    // The rest first, or the next in line could begin before it.
    changed = publish(control.rest_until, books.minimum.rest_until()) || changed;
    changed = publish(control.owed_since, books.minimum.owed_since()) || changed;

    if (changed) {
        shm::settle_all_gates(membership_.table());
        return 0ns;  // Its own verdict may have changed too.
    }
    if (books.minimum.in_slice()) {
        return progress_interval;
    }
    return std::min<nanoseconds>(next_step_in(verdict),
                                 verdict.ask_again > now ? verdict.ask_again - now : policy::slice);
}

}  // namespace deft::scheduler
