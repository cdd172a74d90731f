// A member's own books: what it has had of the GPU, against what it is due. It publishes the results, and
// the arbiter compares them.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "policy/arbiter.hpp"
#include "policy/company.hpp"

namespace deft::policy {

/// A busy member's claim among its equals.
struct Stake {
    std::uint64_t account = 0;
    double account_weight = 1;
    double weight = 1;  ///< Within its account.
};

struct Share {
    double weight = 1;    ///< Its part of its account's weight.
    double fraction = 1;  ///< Of the time that its priority level gets.
    double turns = 1;     ///< In a row, for one turn of an average other member. At least 1.
};

/// Accounts share by weight, and so do the members of one. `busy` includes `own`, and is left reordered.
Share share_among(std::span<Stake> busy, const Stake& own);

/// Where a member's virtual time goes when new work comes. `least` is that of the least served busy equal.
/// Idle time earns nothing, so it may be behind that only by its `credit`. With none, it does not cut the
/// running slice short.
constexpr std::chrono::nanoseconds on_arrival(std::chrono::nanoseconds own, std::chrono::nanoseconds least,
                                              std::chrono::nanoseconds credit) {
    return least != never ? std::max(own, least - credit + std::chrono::nanoseconds(1)) : own;
}

/// The furthest that a member's virtual time may be ahead of `least`. This forgets what it had while the
/// driver did the slicing, or at another priority. `lump` is the most that it was lately charged at once.
std::chrono::nanoseconds furthest_ahead(std::chrono::nanoseconds least, double weight,
                                        std::chrono::nanoseconds lump);

/// How a member is getting on. The times but `now` are totals.
struct Progress {
    std::chrono::nanoseconds now{0};
    std::chrono::nanoseconds ran{0};       ///< With work and an open gate.
    std::chrono::nanoseconds finished{0};  ///< By the meter.
    bool open = false;                     ///< Its gate.
    bool in_slice = false;                 ///< Its equals wait for it, behind closed gates.
    bool long_work = false;  ///< A kernel is outstanding that is longer than a slice, or was never timed.
    bool runs_low = false;   ///< Little work is queued, and the host is not waiting for it.
    bool watched = false;    ///< It is looked at often, also behind a closed gate.

    [[nodiscard]] bool is_paid_by_clock() const { return in_slice || (open && long_work); }
};

/// The GPU time that a member must pay for. In its own slice that is the time that passes, which no wrong
/// prediction can change. So it is during a long kernel, also after the gate has closed. Otherwise it is what
/// the meter shows, up to the time that has passed.
class Spending {
public:
    /// After this long behind a closed gate, a kernel is left to the meter. It may be waiting for a peer.
    static constexpr std::chrono::milliseconds longest_run_on{100};
    /// Silence behind a closed gate may also mean that the GPU was busy elsewhere, and never got through the
    /// open one. So it is paid at once only for twice as long as the member's latest kernels took, and at
    /// least for this long. The rest is paid when the kernel's end shows that it ran.
    static constexpr std::chrono::milliseconds least_advance{4};

    void update(const Progress& progress);

    /// It never goes back.
    [[nodiscard]] std::chrono::nanoseconds total() const { return total_; }
    [[nodiscard]] bool in_long_kernel() const { return last_.long_work && silence_ >= slice; }
    /// It may be in one that has only just begun. A gate that closes now would leave that unpaid.
    [[nodiscard]] bool kernel_unseen() const { return last_.long_work && silence_ < slice; }
    /// Its gate has closed in a long kernel, whose end update() must be called soon to see.
    [[nodiscard]] bool runs_on() const { return runs_on_; }

private:
    /// Beyond what the clock has charged since `finished` last moved.
    std::chrono::nanoseconds owed_for_finished_work(const Progress& progress, bool outlasted_advance);

    std::chrono::nanoseconds total_{0};
    Progress last_;
    Progress moved_;  ///< When `finished` last did. The next three count from then.
    std::chrono::nanoseconds silence_{0};
    std::chrono::nanoseconds paid_{0};
    std::chrono::nanoseconds unproven_{0};     ///< Behind a closed gate, past what is paid in advance.
    std::chrono::nanoseconds unexplained_{0};  ///< Time before then that no finished work accounts for.
    std::chrono::nanoseconds closed_at_{0};
    std::chrono::nanoseconds advance_{longest_run_on};
    bool runs_on_ = false;
    bool had_slice_ = false;  ///< And no work has since been seen to finish outside one, with the gate open.
};

/// Tells whether a member's host is too slow to keep the GPU busy, from how it uses a slice.
class HostPace {
public:
    void update(const Progress& progress);

    [[nodiscard]] bool is_slow() const { return slow_; }

private:
    Progress start_;
    std::chrono::nanoseconds slow_until_{0};
    bool slow_ = false;
};

/// Tells whether a member with a deadline has had more than its share, so that a deadline buys latency and
/// never throughput. It may get ahead by one deadline, which is all that a punctual request can take.
class DeadlineBudget {
public:
    /// Of the time that its level has `had` since the last call, the member `used` that much.
    void update(std::chrono::nanoseconds had, std::chrono::nanoseconds used, double fraction,
                std::chrono::nanoseconds deadline);

    [[nodiscard]] bool has_lead() const { return lead_.count() > 0; }
    [[nodiscard]] bool over_share() const { return lead_ > allowance_; }

private:
    std::chrono::nanoseconds lead_{0};
    std::chrono::nanoseconds allowance_{0};
};

/// Tells when a held member is owed a slice of its minimum share, and when that slice is over.
class MinimumShare {
public:
    /// Nothing is owed for a shorter hold, so ordinary requests are never disturbed.
    static constexpr std::chrono::milliseconds patience{500};
    /// With the work up to the next point, this makes about one slice.
    static constexpr std::chrono::microseconds slice_work{1500};
    /// The urgent process may use up a time slice of its own first.
    static constexpr std::chrono::milliseconds longest_slice{6};

    /// The member's running totals at one moment.
    struct Reading {
        std::chrono::nanoseconds now{0};
        std::chrono::nanoseconds held{0};  ///< With work, for a higher priority.
        std::chrono::nanoseconds work{0};  ///< Finished GPU time.
    };

    MinimumShare(double share, const Reading& start) : share_(share), last_(start) {}

    /// `largest_share` is the largest that a held member asks for, which they all get together.
    void update(const Reading& reading, const Verdict& verdict, double largest_share);

    [[nodiscard]] bool in_slice() const { return in_slice_; }
    [[nodiscard]] std::chrono::nanoseconds owed_since() const { return owed_since_; }
    [[nodiscard]] std::chrono::nanoseconds rest_until() const { return rest_until_; }

private:
    double share_;
    Reading last_;
    std::chrono::nanoseconds unpaid_{0};  ///< The time held for which it has not had its share.

    bool in_slice_ = false;
    bool after_slice_ = false;  ///< Work that finishes now was let through by the last slice.
    Reading slice_start_;
    std::chrono::nanoseconds slice_length_{0};

    std::chrono::nanoseconds owed_since_ = never;
    std::chrono::nanoseconds rest_until_{0};
};

}  // namespace deft::policy
