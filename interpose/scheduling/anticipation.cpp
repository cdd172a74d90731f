#include "interpose/scheduling/anticipation.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "interpose/scheduling/demand_notice.hpp"

namespace deft::scheduling {

using std::chrono::nanoseconds;

std::optional<nanoseconds> Anticipation::step(nanoseconds now) {
    const Activity::History history = activity_.history(predictor::rhythm_memory);
    if (std::exchange(bursts_seen_, history.total) != history.total) {
        std::vector<nanoseconds> arrivals(history.bursts.size());
        std::transform(history.bursts.begin(), history.bursts.end(), arrivals.begin(),
                       [](const auto& burst) { return burst.start; });
        reservation_ = predictor::reserve_for_next(arrivals, stopping_time(now));
        switched_ = false;
    }
    if (!reservation_ || now >= reservation_->until) {
        reservation_.reset();
        activity_.cancel_reservation();
        return std::nullopt;
    }
    if (now < reservation_->from) {
        return reservation_->from - now;
    }
    activity_.reserve(bursts_seen_, now);
    if (now < reservation_->switch_at) {
        return reservation_->switch_at - now;
    }
    if (!std::exchange(switched_, true)) {
        streams_.touch_gpu();
    }
    return reservation_->until - now;
}

nanoseconds Anticipation::stopping_time(nanoseconds now) const {
    const int priority = membership_.status().priority();
    nanoseconds longest{0};
    membership_.any_other(now, policy::stopped_after, [&](const shm::Slot& slot, shm::Status status) {
        if (status.active() && status.priority() < priority) {
            longest = std::max<nanoseconds>(longest,
                                            std::chrono::microseconds(slot.forecast.load().stopping_time_us));
        }
        return false;
    });
    const predictor::Demand own = from_notice(membership_.slot().demand.load());
    return own.deadline && own.slack() * own.trust > longest ? nanoseconds(0) : longest;
}

}  // namespace deft::scheduling
