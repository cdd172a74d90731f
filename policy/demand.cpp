#include "policy/demand.hpp"

#include <algorithm>
#include <utility>

namespace deft::policy {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

nanoseconds StallWatch::update(const Reading& reading) {
    if (reading.progressed || !reading.has_work) {
        if (stalled_at_ != never) {
            patience_ = 2 * (reading.now - std::exchange(stalled_at_, never));
        }
        progressed_at_ = reading.now;
    }
    if (!reading.has_work || !reading.others_have_work) {
        others_idle_at_ = reading.now;
        return never;
    }
    // Generous, since the backlog is itself a prediction.
    const nanoseconds end = std::max(progressed_at_ + 2 * reading.backlog + patience_, others_idle_at_);
    if (reading.now >= end + stalled_after) {
        stalled_at_ = std::min(stalled_at_, reading.now);
    }
    return end;
}

Demand demand_at(const WorkHistory& history, nanoseconds now) {
    const auto due_after = [&](nanoseconds start) {
        return history.deadline > 0ns ? start + history.deadline : never;
    };
    const nanoseconds start = history.burst_start - history.head_start;
    if (const auto launch = history.left_open_at;
        launch && (!history.has_work() || now < *launch + longest_silence)) {
        return {};
    }
    if (history.has_work()) {
        const nanoseconds stall = now - history.predicted_end - stalled_after;
        return {start + history.grace, never, due_after(start), stall >= 0ns && stall < yield_time};
    }
    if (now < history.finished_at + history.bridge) {
        return {start + history.grace, history.finished_at + history.bridge, due_after(start)};
    }
    if (const auto& next = history.next_burst; next && now < next->until && history.grace == 0ns) {
        return {next->from, next->until, due_after(next->until)};
    }
    return {};
}

}  // namespace deft::policy
