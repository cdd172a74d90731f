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

nanoseconds ShareKeeper::least_virtual_time(nanoseconds now) const {
    const int priority = membership_.status().priority();
    nanoseconds least = policy::never;
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, Status status) {
        if (status.priority() == priority && status.is(Status::has_work) && !status.is(Status::runs_beside)) {
            least = std::min(least, shm::stored_time(slot.control.virtual_time.load()));
        }
    });
    return least;
}

void ShareKeeper::work_arrives(nanoseconds now) const {
    if (membership_.gate().outranked()) {
        auto& own = membership_.control().virtual_time;
        publish(own, policy::on_arrival(shm::stored_time(own.load()), least_virtual_time(now)));
    }
}

void ShareKeeper::finishes_soon(nanoseconds backlog, nanoseconds now) {
    // It is not charged yet, since that could cost it the slice just before it is done.
    const nanoseconds uncharged =
        std::clamp<nanoseconds>(time_run(now) - charged_.load(relaxed), 0ns, policy::slice);
    after_last_work_.store(
        shm::stored_time(membership_.control().virtual_time.load()) + weighted(uncharged + backlog), relaxed);
}

void ShareKeeper::work_runs_out(nanoseconds now) {
    if (!membership_.gate().outranked()) {
        return;
    }
    charge(time_run(now), 0ns);
    if (membership_.status().is(Status::finishes_soon)) {
        // Two gates were open, and the driver chose the order. So it pays for its work, whether it ran while
        // it stood by or had to wait within its own slice.
        auto& own = membership_.control().virtual_time;
        publish(own, std::max(after_last_work_.load(relaxed),
                              shm::stored_time(own.load()) - weighted(2 * policy::slice)));
    }
}

bool ShareKeeper::charge(nanoseconds ran, nanoseconds at_least) {
    nanoseconds charged = charged_.load(relaxed);
    // The time run seems to go back after a reading that missed a wait.
    if ((ran >= charged && ran - charged < at_least) ||
        !charged_.compare_exchange_strong(charged, ran, relaxed) || ran < charged) {
        return false;
    }
    const nanoseconds cost = std::min<nanoseconds>(ran - charged, policy::heartbeat_interval);
    membership_.control().virtual_time.fetch_add(shm::to_word(weighted(cost)));
    return true;
}

bool ShareKeeper::forget_old_lead(nanoseconds now) const {
    auto& own = membership_.control().virtual_time;
    const nanoseconds limit = policy::furthest_ahead(least_virtual_time(now), weight_.load(relaxed));
    return shm::stored_time(own.load()) > limit && publish(own, limit);
}

policy::Share ShareKeeper::own_share(nanoseconds now) {
    const int priority = membership_.status().priority();
    const policy::Stake own = shm::stake_of(membership_.control());
    unsigned count = 0;
    stakes_[count++] = own;
    membership_.for_each_other(now, policy::stopped_after, [&](const shm::Slot& slot, Status status) {
        // One that is between two steps just now still has its claim.
        const bool busy = status.is(Status::in_burst) ||
                          shm::age(slot.control.burst_since.load(relaxed), now) < policy::heartbeat_interval;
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

    const policy::Share share = contends || ran != books.ran ? own_share(now) : policy::Share{};
    if (contends) {
        weight_.store(share.weight, relaxed);
    }
    bool changed = charge(ran, policy::slice) && verdict.has_slice;
    changed = (contends && forget_old_lead(now)) || changed;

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
    nanoseconds pause = policy::heartbeat_interval;
    if (verdict.has_slice) {
        pause = std::max(policy::slice - (ran - charged_.load(relaxed)), progress_interval);
        pause = verdict.wait == policy::Wait::none ? pause : policy::slice;
    } else if (contends && status.is(Status::has_deadline) && busy_equals() > 1) {
        pause = deadline_interval;
    }
    return std::min<nanoseconds>(pause, verdict.ask_again > now ? verdict.ask_again - now : policy::slice);
}

}  // namespace deft::scheduler
