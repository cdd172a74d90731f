#include "interpose/scheduling/completion.hpp"

#include <algorithm>
#include <utility>

#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/settings.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/futex.hpp"

namespace deft::scheduling {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

void CompletionWatch::start_polling() {
    start_helper_thread("deft-poller", [this] {
        // It may have looked already, so it counts as due only when it has gone back to sleep.
        constexpr std::uint64_t awake = INT64_MAX;
        while (!passing_through.load()) {
            next_poll_at_.store(awake);
            const std::uint32_t rings = doorbell_.load();
            const nanoseconds pause = poll();
            next_poll_at_.store(shm::to_word(shm::now() + pause));
            shm::futex_wait(doorbell_, rings, pause);
        }
    });
}

std::optional<bool> CompletionWatch::check() {
    const std::optional<bool> bridging = check_at(activity_.snapshot());
    if (!bridging) {
        return std::nullopt;
    }
    if (*bridging) {
        hurry(150us);
    }
    return !activity_.snapshot().running();
}

void CompletionWatch::hurry(nanoseconds patience) {
    // A wake-up takes this thread several microseconds, so none is sent to a poller that is due anyway.
    if (membership_.gate().outranks() && shm::age(next_poll_at_.load(), shm::now()) < -patience) {
        nudge();
    }
}

void CompletionWatch::nudge() {
    doorbell_.fetch_add(1);
    shm::futex_wake_all(doorbell_);
}

std::optional<bool> CompletionWatch::check_at(Activity::Snapshot seen) {
    if (!seen.running() || seen.submitting()) {
        return false;
    }
    const std::optional<bool> finished = streams_.all_finished();
    return finished.value_or(false) ? activity_.work_finished(seen, shm::now()) : finished;
}

nanoseconds CompletionWatch::poll() {
    constexpr nanoseconds until_woken = 1h;
    const bool awaited = membership_.gate().outranks();
    const Activity::Snapshot seen = activity_.snapshot();
    // While submissions keep coming the answer is plain, and a query would only contend with them.
    if (std::exchange(polled_, seen) == seen || !awaited) {
        check_at(seen);
    }
    const nanoseconds now = shm::now();
    if (const auto bridge_left = activity_.end_bridge(now)) {
        return *bridge_left;
    }
    if (!activity_.snapshot().running()) {
        return anticipation_.step(now).value_or(until_woken);
    }
    if (!awaited) {
        return until_woken;
    }
    activity_.limit_leniency(now);
    // The others then lose at most a fixed part of a burst, and a long burst costs little CPU.
    const nanoseconds burst = shm::age(membership_.slot().active_since.load(std::memory_order_relaxed), now);
    return std::clamp<nanoseconds>(burst / 8, 100us, 1ms);
}

}  // namespace deft::scheduling
