#include "scheduler/planning/launch_log.hpp"

#include <algorithm>

#include "shm/file/clock.hpp"

namespace deft::scheduler {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

void LaunchLog::launched(LoggedLaunch entry, const CallTimes& times, bool stream_was_drained) {
    // A call that takes longer is waiting for the GPU, which the model accounts for by itself.
    constexpr nanoseconds longest_call = 10us;
    // A longer pause with nothing on the GPU lies between two requests.
    constexpr nanoseconds longest_pause = 2ms;

    const nanoseconds now = shm::now();
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
        return;
    }
    if (entries_.size() == capacity) {
        has_room_.store(false, std::memory_order_relaxed);
        return;
    }
    nanoseconds gap =
        entries_.empty() ? 0ns : std::clamp<nanoseconds>(times.entered - host_resumed_, 0ns, 1s);
    entry.after_wait = after_wait_ || (maybe_after_wait_ && stream_was_drained);
    if (stream_was_drained && gap > longest_pause) {
        gap = 0ns;
        entry.after_wait = true;
    }
    entry.host_ns = static_cast<std::uint32_t>((gap + std::min(now - times.passed_on, longest_call)).count());
    entries_.push_back(entry);
    host_resumed_ = now;
    after_wait_ = maybe_after_wait_ = false;
}

void LaunchLog::note_wait(std::optional<bool> drained) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
        host_resumed_ = shm::now();
        after_wait_ = after_wait_ || drained.value_or(false);
        maybe_after_wait_ = !drained.has_value();
    }
}

void LaunchLog::start() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
    entries_.reserve(capacity);
    after_wait_ = maybe_after_wait_ = false;
    running_ = true;
    has_room_.store(true, std::memory_order_relaxed);
}

std::vector<LoggedLaunch> LaunchLog::entries() const {
    const std::lock_guard lock(mutex_);
    return entries_;
}

}  // namespace deft::scheduler
