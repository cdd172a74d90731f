// The arbiter decides whose gate is open, from what the members of one GPU have published and the time.
//
//   1. Dead, stopped and parked members count for nothing. Nor do those that are paused or over a compute
//      limit, whose gates are closed, or those that only observe, whose gates are open.
//   2. A member that needs the GPU holds all of lower priority.
//   3. Among equals, the earliest deadline goes first, as long as that member is within its share. Where
//      equals must run one at a time, the one that has had least for its weight runs. Otherwise the driver
//      time-slices them.
//   4. A member that has been held for long gets its minimum share, in slices.
//   5. Jobs on several GPUs never hold each other by deadline, since each could win a different GPU.
//   6. A held job's ranks may catch up with one that waits for them in a collective kernel.
//
// It keeps no state, so any member may run it. policy/demand.hpp and policy/shares.hpp work out what a
// member publishes.
#pragma once

#include <array>
#include <chrono>
#include <climits>
#include <cstdint>
#include <utility>

#include "policy/compute_limit.hpp"
#include "policy/demand.hpp"
#include "policy/liveness.hpp"

namespace deft::policy {

/// From this many busy equals below a more urgent process, they run one at a time, so that a request waits
/// for only one of them. Fewer run together, and fill each other's gaps.
inline constexpr unsigned smallest_crowd = 4;

/// A member ends its own slice of the minimum share, so it gets one only while it is seen to be awake.
inline constexpr std::chrono::milliseconds awake_within{20};

/// The longest pause between two slices of the minimum share, so that one long kernel cannot starve all.
inline constexpr std::chrono::seconds longest_rest{5};

/// How far a held member's work may go on. policy/catch_up.hpp decides it.
enum class CatchUp : std::uint8_t {
    none,
    own_streams,  ///< It is in a collective. Its streams go on, except for one that has just left a
                  ///< collective.
    for_peer,     ///< Another member is, and may be waiting for this one, whose gate opens.
};

/// What one member has published.
struct Contender {
    std::uint32_t id = 0;  ///< Breaks ties.
    int priority = 0;
    std::chrono::nanoseconds silence{0};  ///< The age of its heartbeat.
    bool parked = false;
    bool drains = false;  ///< Its queued work must finish before its memory can move, so nothing holds it.
    bool paused = false;
    bool observes = false;  ///< It holds nobody, and only a pause or a compute limit closes its gate.
    /// A compute limit closes its gate until then. 0 if it has none.
    std::chrono::nanoseconds limited_until{0};
    bool has_work = false;  ///< Work that can run, not work that only waits.
    Demand demand;

    bool finishes_soon = false;  ///< Its host waits for work that takes less than a slice.
    bool leaves_gaps = false;    ///< Its host is too slow to fill a slice, so it runs beside whoever has one.
    bool ends_slice = false;     ///< Its gate closes, and its equals wait until its long kernel has finished.
    bool keeps_slice = false;    ///< It is so far behind that it keeps its slice while its demand lasts.

    CatchUp catch_up = CatchUp::none;

    bool has_deadline = false;
    bool over_share = false;
    bool spans_gpus = false;
    bool wants_shares = false;  ///< Its priority level runs one at a time even without a crowd.
    bool runs_beside = false;   ///< Under MPS it overlaps the others, which slices would undo.
    std::chrono::nanoseconds virtual_time{0};  ///< The time that it has had, divided by its weight.

    bool has_min_share = false;
    std::chrono::nanoseconds owed_since = never;  ///< Since when it is owed a slice of its minimum share.
    std::chrono::nanoseconds rest_until{0};       ///< After its last such slice, nobody gets one until then.
};

/// Why a gate is closed. The table holds these numbers.
enum class Wait : std::uint8_t { none, for_priority, for_deadline, for_slice, for_limit, for_resume };

struct Verdict {
    Wait wait = Wait::none;
    bool has_slice = false;  ///< Its equals run one at a time, and it is the one, once it is not held.
    /// It waits for its slice with an open gate, so that the driver can switch to it as soon as the member
    /// before it has finished. The hosts would take much longer to hand over.
    bool stands_by = false;
    CatchUp catch_up = CatchUp::none;
    bool by_shares = false;     ///< Its priority level shares by weight.
    bool on_min_share = false;  ///< Its gate is open only for that.
    bool outranked = false;     ///< Someone may close its gate, so it must place points.
    bool outranks = false;      ///< It may close someone's, so it must report the end of its work quickly.
    /// When this may change although nobody publishes anything; at any moment, if that is past. Whoever has a
    /// demand also asks at its two ends.
    std::chrono::nanoseconds ask_again = never;
};

/// Takes in every member once, and then gives each one's verdict in constant time.
class Arbiter {
public:
    explicit Arbiter(std::chrono::nanoseconds now) : now_(now) {}

    void add(const Contender& member);

    /// For a member that has been added.
    [[nodiscard]] Verdict verdict(const Contender& member) const;

private:
    static constexpr int highest_priority = 100;

    /// A place in some order: a time, and then the member's id.
    using Rank = std::pair<std::chrono::nanoseconds, std::uint32_t>;
    static constexpr Rank last{never, 0};

    /// The members of one priority.
    struct Level {
        Rank first_due = last;
        Rank least_served = last;
        Rank next_served = last;
        Rank longest_owed = last;
        std::uint16_t members = 0;
        std::uint16_t with_deadline = 0;
        std::uint16_t busy = 0;
        bool first_spans_gpus = false;
        bool least_finishes_soon = false;
        bool wants_shares = false;
    };

    static std::size_t level_of(int priority);
    [[nodiscard]] bool is_limited(const Contender& member) const;
    [[nodiscard]] bool wants_slice(const Contender& member) const;
    static void add_to_slices(const Contender& member, Level& level);
    void give_slice(const Contender& member, Verdict& verdict) const;
    /// Whether it may hold others, and they it.
    [[nodiscard]] Verdict standing_of(const Contender& member, const Level& level) const;
    [[nodiscard]] bool one_at_a_time(const Contender& member) const;
    [[nodiscard]] bool is_longest_owed(const Contender& member) const;

    std::chrono::nanoseconds now_;
    int highest_ = INT_MIN;
    int lowest_ = INT_MAX;
    int highest_in_need_ = INT_MIN;
    int highest_not_yielding_ = INT_MIN;
    std::chrono::nanoseconds rest_until_{0};
    std::array<Level, highest_priority + 1> levels_{};
};

}  // namespace deft::policy
