#pragma once

#include <algorithm>
#include <chrono>

#include "policy/demand.hpp"

namespace deft::policy {

/// For how long a process has needed the GPU, and for how much of that it left the GPU idle. The idle time is
/// an estimate from the durations of its launches.
class HoldAccount {
public:
    /// The GPU has work for `busy_for` yet: the process's own, and the others' up to their next point.
    void hold_begins(std::chrono::nanoseconds now, std::chrono::nanoseconds busy_for) {
        since_ = now;
        busy_until_ = std::min(now + busy_for, never);
    }

    void hold_ends(std::chrono::nanoseconds now) {
        launch(now, {});
        held_ = held(now);
        since_ = busy_until_ = never;
    }

    /// Work of unknown duration costs `never`, so that no idle time is counted until it has finished.
    void launch(std::chrono::nanoseconds now, std::chrono::nanoseconds cost) {
        idle_ += std::max(now - busy_until_, {});
        busy_until_ = std::min(std::max(now, busy_until_) + cost, never);
    }

    void work_runs_out(std::chrono::nanoseconds now) { busy_until_ = since_ != never ? now : never; }

    [[nodiscard]] std::chrono::nanoseconds held(std::chrono::nanoseconds now) const {
        return held_ + std::max(now - since_, {});
    }
    [[nodiscard]] std::chrono::nanoseconds idle() const { return idle_; }

private:
    std::chrono::nanoseconds since_ = never;
    std::chrono::nanoseconds busy_until_ = never;
    std::chrono::nanoseconds held_{0};
    std::chrono::nanoseconds idle_{0};
};

}  // namespace deft::policy
