#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "policy/shares.hpp"
#include "scheduler/meter.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// Keeps a member's books, as policy/shares.hpp describes them, and publishes the results.
///
/// It takes no lock. Its own words are relaxed: a race misprices one slice.
class ShareKeeper {
public:
    ShareKeeper(const shm::Membership& membership, Meter& meter, double min_share)
        : membership_(membership), meter_(meter), min_share_(min_share) {}

    // For the work tracker, before it publishes the change.
    void burst_begins(std::chrono::nanoseconds now);
    void burst_ends(std::chrono::nanoseconds now);
    void work_arrives(std::chrono::nanoseconds now) const;
    void work_runs_out(std::chrono::nanoseconds now);

    // Around a call in which the host waits for the GPU.
    void wait_begins();
    void wait_ends() { waiters_.fetch_sub(1, std::memory_order_relaxed); }

    /// The same for a scope.
    class HostWait {
    public:
        explicit HostWait(ShareKeeper& keeper) : keeper_(keeper) { keeper_.wait_begins(); }
        ~HostWait() { keeper_.wait_ends(); }
        HostWait(const HostWait&) = delete;
        HostWait& operator=(const HostWait&) = delete;

    private:
        ShareKeeper& keeper_;
    };

    void set_deadline(std::chrono::nanoseconds deadline) {
        deadline_.store(deadline, std::memory_order_relaxed);
    }

    /// How many members were lately busy at its priority, itself included.
    [[nodiscard]] unsigned busy_equals() const { return busy_equals_.load(std::memory_order_relaxed); }

    /// For the watchdog, with the member's latest verdict. Returns how soon it should be called again.
    std::chrono::nanoseconds step(const policy::Verdict& verdict, std::chrono::nanoseconds now);

    /// The GPU time that it has had to pay for, up to the last step.
    [[nodiscard]] std::chrono::nanoseconds spent() const { return spent_.load(std::memory_order_relaxed); }

    [[nodiscard]] bool kernel_unseen() const { return spending_.kernel_unseen(); }  ///< For the watchdog.

    /// For the watchdog, when the slot's totals have started anew.
    void restart() { books_.reset(); }

private:
    struct Books {
        policy::MinimumShare minimum;
        policy::DeadlineBudget budget{};
        // At the last step.
        std::chrono::nanoseconds at{0};
        std::chrono::nanoseconds ran{0};
        std::chrono::nanoseconds held{0};
    };

    /// The virtual times of its equals.
    struct Standing {
        std::chrono::nanoseconds least = policy::never;  ///< Of those that want a slice.
        std::chrono::nanoseconds idle{0};                ///< The largest of those without work.
        std::chrono::nanoseconds account{0};             ///< The same in its account; 0 if that has work.

        /// What its own is measured against. It does not go back when the busy ones run out of work.
        [[nodiscard]] std::chrono::nanoseconds level() const { return least != policy::never ? least : idle; }
    };

    /// The total with work and an open gate.
    [[nodiscard]] std::chrono::nanoseconds time_run(std::chrono::nanoseconds now) const;
    [[nodiscard]] Standing standing(std::chrono::nanoseconds now) const;
    policy::Share own_share(std::chrono::nanoseconds now);
    [[nodiscard]] double largest_min_share(std::chrono::nanoseconds now) const;
    /// Adds what it has spent since the last charge to the virtual time, if that is `at_least` this much.
    bool charge(std::chrono::nanoseconds spent, std::chrono::nanoseconds at_least);
    /// Publishes whether it is far behind, and returns by how much, in virtual time.
    std::chrono::nanoseconds note_lag(const Standing& equals) const;
    [[nodiscard]] std::chrono::nanoseconds slice_length() const {
        return by_shares_.load(std::memory_order_relaxed) ? policy::share_slice : policy::slice;
    }
    [[nodiscard]] std::chrono::nanoseconds weighted(std::chrono::nanoseconds time) const {
        return std::chrono::duration_cast<std::chrono::nanoseconds>(time /
                                                                    weight_.load(std::memory_order_relaxed));
    }
    // The parts of a step. Each returns whether it has published something that concerns the gates.
    bool keep_slices(const policy::Verdict& verdict, std::chrono::nanoseconds ran,
                     std::chrono::nanoseconds now);
    bool stay_near_equals(double turns, std::chrono::nanoseconds now) const;
    [[nodiscard]] std::chrono::nanoseconds next_step_in(const policy::Verdict& verdict) const;

    const shm::Membership& membership_;
    Meter& meter_;
    double min_share_;
    std::atomic<std::chrono::nanoseconds> deadline_{};
    std::atomic<double> weight_{1};
    std::atomic<unsigned> busy_equals_{1};
    std::atomic<bool> by_shares_{false};
    std::atomic<bool> host_is_slow_{false};
    std::atomic<unsigned> waiters_{0};

    /// The length of all bursts so far. During one it is negative, and the present time must be added.
    std::atomic<std::chrono::nanoseconds> burst_clock_{};
    std::atomic<std::chrono::nanoseconds> charged_{};
    std::atomic<std::chrono::nanoseconds> spent_{};  ///< At the last step, as is the next.
    std::atomic<std::chrono::nanoseconds> metered_{};
    std::atomic<std::chrono::nanoseconds> lump_{};  ///< The most that it was lately charged at once.
    std::atomic<std::chrono::nanoseconds> lag_{};   ///< In virtual time, when its work last ran out.

    // The watchdog's own.
    std::optional<Books> books_;
    std::chrono::nanoseconds ran_{0};  ///< As time_run(), but it never jumps.
    policy::Spending spending_;
    policy::HostPace pace_;
    std::array<policy::Stake, shm::slot_count> stakes_;  ///< Here, since the watchdog must not allocate.
};

}  // namespace deft::scheduler
