// Who may run: a process is held while a more urgent one is active. Of two with equal priority and a
// deadline each, the more urgent is the one that is due first.
//
// A crowd of equals below a more urgent process runs one at a time, in the order of their tickets. A request
// then waits for one of them to stop, however many there are.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace deft::policy {

inline constexpr std::chrono::milliseconds heartbeat_interval{25};

/// A process this silent is dead or stopped, and holds nobody. Four beats, so one late beat is harmless.
inline constexpr std::chrono::milliseconds stopped_after = 4 * heartbeat_interval;

/// Others keep placing points for a silent process this long, so a short stop leaves no ungated queue.
inline constexpr std::chrono::seconds forgotten_after{3};

/// Fewer equals with work than this all run at once, and can overlap their copies and fill each other's gaps.
inline constexpr unsigned smallest_crowd = 4;

/// `silence` is the age of a heartbeat. A beat may land just after its reader looked at the clock, but one
/// far in the future is damage, and must not count as life.
constexpr bool heard_within(std::chrono::nanoseconds silence, std::chrono::nanoseconds limit) {
    return silence < limit && silence > -forgotten_after;
}

struct Contender {
    int priority = 0;
    bool active = false;
    bool lenient = false;  ///< It holds no lower priority, even when active.
    bool has_deadline = false;
    std::uint64_t due_at = 0;  ///< When its current request is due; 0 if never.
    std::uint64_t ticket = 0;  ///< When it got in line with its work; 0 if it has none, or is exempt.

    /// One with a deadline does not wait for a crowd.
    [[nodiscard]] bool in_line() const { return ticket != 0 && active && !has_deadline; }
};

/// Sums up the processes on one GPU, so that each one's standing takes constant time.
class Ranking {
public:
    void add(const Contender& process, std::chrono::nanoseconds silence) {
        Level& level = levels_[level_of(process)];
        if (heard_within(silence, forgotten_after)) {
            highest_ = std::max(highest_, process.priority);
            lowest_ = std::min(lowest_, process.priority);
            level.with_deadline += process.has_deadline ? 1 : 0;
        }
        if (process.active && heard_within(silence, stopped_after)) {
            if (!process.lenient) {
                highest_holding_ = std::max(highest_holding_, process.priority);
            }
            if (process.due_at != 0) {
                level.first_due_at = std::min(level.first_due_at, process.due_at);
            }
            if (process.in_line()) {
                level.first_ticket = std::min(level.first_ticket, process.ticket);
                ++level.in_line;
            }
        }
    }

    // Each of these takes a process that has been added.
    [[nodiscard]] bool holds(const Contender& process) const {
        return highest_holding_ > process.priority ||
               (process.active && levels_[level_of(process)].first_due_at < process.due_at);
    }
    [[nodiscard]] bool waits_in_line(const Contender& process) const {
        const Level& level = levels_[level_of(process)];
        return process.in_line() && highest_ > process.priority && level.in_line >= smallest_crowd &&
               level.first_ticket < process.ticket;
    }
    [[nodiscard]] bool has_above(const Contender& process) const {
        return highest_ > process.priority || races_an_equal(process);
    }
    [[nodiscard]] bool has_below(const Contender& process) const {
        return lowest_ < process.priority || races_an_equal(process);
    }

private:
    static constexpr int highest_priority = 100;

    struct Level {
        std::uint64_t first_due_at = UINT64_MAX;
        std::uint64_t first_ticket = UINT64_MAX;
        unsigned with_deadline = 0;
        unsigned in_line = 0;
    };

    static std::size_t level_of(const Contender& process) {
        return static_cast<std::size_t>(std::clamp(process.priority, 0, highest_priority));
    }
    [[nodiscard]] bool races_an_equal(const Contender& process) const {
        return process.has_deadline && levels_[level_of(process)].with_deadline > 1;
    }

    int highest_ = INT_MIN;
    int highest_holding_ = INT_MIN;
    int lowest_ = INT_MAX;
    std::array<Level, highest_priority + 1> levels_{};
};

}  // namespace deft::policy
