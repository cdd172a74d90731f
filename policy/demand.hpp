// Demand: from when until when a process needs the GPU, and by when it should be done.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "policy/rhythm.hpp"

namespace deft::policy {

/// Later than any real time, with room left to add to it.
inline constexpr std::chrono::nanoseconds never = std::chrono::nanoseconds::max() / 2;

/// Work that overruns its predicted end by this much may be waiting for a process that it holds.
inline constexpr std::chrono::milliseconds stalled_after{20};

/// For this long the stalled process then lets the others run. It does so once for each stall, since a long
/// kernel looks the same from outside.
inline constexpr std::chrono::milliseconds yield_time{50};

/// A host that launches nothing for this long may be waiting for its work in some way that cannot be seen.
inline constexpr std::chrono::microseconds longest_silence{500};

struct Demand {
    std::chrono::nanoseconds from = never;
    std::chrono::nanoseconds until = never;
    std::chrono::nanoseconds due_at = never;
    bool yields = false;  ///< It has stalled, and holds only those who asked for no minimum share.

    [[nodiscard]] bool covers(std::chrono::nanoseconds now) const { return from <= now && now < until; }
    bool operator==(const Demand&) const = default;
};

/// What a process knows of its own work. A burst is one stretch of it, and a request has one or more.
struct WorkHistory {
    std::chrono::nanoseconds burst_start{0};
    std::chrono::nanoseconds head_start{0};  ///< How long before the burst its request began.
    /// When the burst's work ran out. `never` while there is some.
    std::chrono::nanoseconds finished_at{0};
    /// When the outstanding work should have finished.
    std::chrono::nanoseconds predicted_end = never;

    /// The latest launch, as long as the host is so far from its next wait that the others may run.
    std::optional<std::chrono::nanoseconds> left_open_at{};

    std::chrono::nanoseconds bridge{0};    ///< More work usually follows so soon that a switch would not pay.
    std::chrono::nanoseconds pause{0};     ///< Work that follows within this time may be the same burst's.
    std::chrono::nanoseconds grace{0};     ///< A loose deadline lets a request be time-sliced for this long.
    std::chrono::nanoseconds deadline{0};  ///< For one request, or 0.
    std::optional<Expectation> next_burst;

    [[nodiscard]] bool has_work() const { return finished_at == never; }
    [[nodiscard]] std::chrono::nanoseconds burst_end() const { return finished_at + std::max(bridge, pause); }
    [[nodiscard]] bool in_burst(std::chrono::nanoseconds now) const { return now < burst_end(); }
};

/// Predicts when a process's work should end, so that a stall can be told from work that is merely long.
class StallWatch {
public:
    struct Reading {
        std::chrono::nanoseconds now{0};
        bool has_work = false;
        bool progressed = false;  ///< Since the last reading; or it could not, being held itself.
        std::chrono::nanoseconds backlog{0};
        bool others_have_work = false;  ///< Of those that it may hold.
    };

    /// Returns WorkHistory::predicted_end.
    std::chrono::nanoseconds update(const Reading& reading);

private:
    std::chrono::nanoseconds progressed_at_{0};
    std::chrono::nanoseconds others_idle_at_{0};
    std::chrono::nanoseconds stalled_at_ = never;
    /// Learnt from the last stall. Work that waits for another process ends soon after it has yielded.
    std::chrono::nanoseconds patience_{0};
};

/// The demand that is under way, or else the next one that is expected.
Demand demand_at(const WorkHistory& history, std::chrono::nanoseconds now);

}  // namespace deft::policy
