#include "interpose/scheduling/activity.hpp"

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

#include "predictor/kernel_profile.hpp"
#include "shm/table/rotation.hpp"

namespace deft::scheduling {

using std::chrono::nanoseconds;

bool Activity::try_exclude_others() {
    Snapshot seen = snapshot();
    return seen.open_calls() == 1 && word_.compare_exchange_strong(seen.word_, seen.word_ | exclusive_bit);
}

void Activity::wait_for_admission() {
    // Bounded, since the other thread's stream may be full, and waiting for this one's work.
    const nanoseconds limit = shm::now() + std::chrono::seconds(1);
    while ((word_.load() & exclusive_bit) != 0 && shm::now() < limit) {
        std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
    // Or each later submission would wait as long. Nobody can exclude anew while this call is open.
    admit_others();
}

Activity::Change Activity::start_running() {
    const std::lock_guard lock(mutex_);
    if (snapshot().running()) {
        return Change::none;
    }
    const nanoseconds now = shm::now();
    const nanoseconds gap = now - finished_at_;
    const bool first = bursts_ == 0;
    const bool bridged = in_burst_ && gap < bridge_.length();
    if (!bridged) {
        begin_burst(now);
    }
    if (!first) {
        bridge_.observe(gap);
    }
    shm::get_in_line(membership_, now);
    word_.fetch_or(running_bit);  // Last, so that other threads wait for the gates to close too.
    return bridged ? Change::burst_resumed : Change::burst_began;
}

void Activity::begin_burst(nanoseconds now) {
    membership_.begin_burst(now, leniency_.has_value());
    count_burst();  // One whose bridge ran out unseen.
    if (std::exchange(reserved_, false)) {
        membership_.slot().anticipated.fetch_add(1, std::memory_order_relaxed);
    }
    in_burst_ = true;
    ++bursts_;
    submissions_before_burst_ = snapshot().submissions();
    gpu_time_before_burst_ = gpu_time();
    latest() = {};
    latest().start = now;
    latest().lenient = leniency_.has_value();
    latest().contended = membership_.any_other(
        now, policy::stopped_after, [](const shm::Slot&, shm::Status other) { return other.active(); });
}

bool Activity::work_finished(Snapshot seen, nanoseconds now) {
    const std::lock_guard lock(mutex_);
    if (!seen.running() || seen.submitting() ||
        !word_.compare_exchange_strong(seen.word_, seen.word_ & ~running_bit)) {
        return false;
    }
    finished_at_ = now;
    shm::leave_line(membership_);
    predictor::Burst& burst = latest();
    burst.length = now - burst.start;
    if (bridge_.length() == nanoseconds(0)) {
        turn_idle();
    }
    burst.gpu_time = gpu_time() - gpu_time_before_burst_;
    // Only the size of the count, which may depend on the data.
    burst.kind = predictor::combine(
        first_work_.load(std::memory_order_relaxed),
        static_cast<std::uint64_t>(std::countl_zero(seen.submissions() - submissions_before_burst_)));
    ++burst.waits;
    return in_burst_;
}

std::optional<nanoseconds> Activity::end_bridge(nanoseconds now) {
    const std::lock_guard lock(mutex_);
    if (!in_burst_ || snapshot().running()) {
        return std::nullopt;
    }
    if (const nanoseconds left = finished_at_ + bridge_.length() - now; left > nanoseconds(0)) {
        return left;
    }
    turn_idle();
    return std::nullopt;
}

void Activity::turn_idle() {
    membership_.turn_idle();
    count_burst();
}

void Activity::count_burst() {
    if (std::exchange(in_burst_, false)) {
        membership_.slot().burst_lengths.add(latest().length);
    }
}

void Activity::reserve(std::uint64_t bursts, nanoseconds now) {
    const std::lock_guard lock(mutex_);
    if (bursts == bursts_ && !in_burst_ && !leniency_ && !std::exchange(reserved_, true)) {
        membership_.reserve(now);
    }
}

void Activity::cancel_reservation() {
    const std::lock_guard lock(mutex_);
    if (std::exchange(reserved_, false)) {
        turn_idle();
    }
}

void Activity::set_leniency(std::optional<nanoseconds> limit) {
    const std::lock_guard lock(mutex_);
    leniency_ = limit;
}

void Activity::limit_leniency(nanoseconds now) {
    if (membership_.status().lenient()) {
        const std::lock_guard lock(mutex_);
        if (now - latest().start > leniency_.value_or(nanoseconds::min())) {
            membership_.stop_being_lenient();
        }
    }
}

void Activity::republish_after(const std::function<void()>& rejoin) {
    const std::lock_guard lock(mutex_);
    rejoin();
    if (in_burst_) {
        membership_.begin_burst(latest().start, latest().lenient);
    } else if (reserved_) {
        membership_.reserve(shm::now());
    }
    if (snapshot().running()) {
        shm::get_in_line(membership_, shm::now());
    }
}

Activity::History Activity::history(std::size_t most) const {
    History history;
    most = std::min(most, log_.size() - 1);
    history.bursts.reserve(most);  // Before the lock, which an urgent request may be about to need.
    const std::lock_guard lock(mutex_);
    history.total = bursts_ - (in_burst_ ? 1 : 0);
    for (std::uint64_t index = history.total - std::min<std::uint64_t>(history.total, most);
         index < history.total; ++index) {
        history.bursts.push_back(log_[index % log_.size()]);
    }
    if (in_burst_) {
        history.current = log_[history.total % log_.size()];
    }
    return history;
}

}  // namespace deft::scheduling
