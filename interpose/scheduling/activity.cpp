#include "interpose/scheduling/activity.hpp"

#include "shm/clock.hpp"

namespace deft::scheduling {

using std::chrono::nanoseconds;

bool Activity::start_running() {
    const std::lock_guard lock(mutex_);
    if (snapshot().running()) {
        return false;
    }
    if (const nanoseconds now = shm::now(); !finished_at_) {
        membership_.begin_burst(now);
    } else {
        const nanoseconds gap = now - *finished_at_;
        if (!in_burst_ || gap >= bridge_.length()) {
            membership_.begin_burst(now);
        }
        bridge_.observe(gap);
    }
    in_burst_ = true;
    word_.fetch_or(running_bit);  // Last, so that other threads wait for the gates to close too.
    return true;
}

bool Activity::work_finished(Snapshot seen, nanoseconds now) {
    const std::lock_guard lock(mutex_);
    if (!seen.running() || seen.submitting() ||
        !word_.compare_exchange_strong(seen.word_, seen.word_ & ~running_bit)) {
        return false;
    }
    finished_at_ = now;
    if (bridge_.length() == nanoseconds(0)) {
        turn_idle();
    }
    return in_burst_;
}

std::optional<nanoseconds> Activity::end_bridge(nanoseconds now) {
    const std::lock_guard lock(mutex_);
    if (!in_burst_ || !finished_at_ || snapshot().running()) {
        return std::nullopt;
    }
    if (const nanoseconds left = *finished_at_ + bridge_.length() - now; left > nanoseconds(0)) {
        return left;
    }
    turn_idle();
    return std::nullopt;
}

void Activity::turn_idle() {
    in_burst_ = false;
    membership_.turn_idle();
}

}  // namespace deft::scheduling
