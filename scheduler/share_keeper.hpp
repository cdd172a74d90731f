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

/// Keeps a member's books, as policy/shares.hpp describes them, and publishes the results. Among equals a
/// member pays for the time in which it had work and an open gate, since that is what the others lose. The
/// minimum share is paid out in metered GPU time, since the urgent process runs meanwhile too.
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
    /// Its host waits for this much work, the last that it has.
    void finishes_soon(std::chrono::nanoseconds backlog, std::chrono::nanoseconds now);

    void set_deadline(std::chrono::nanoseconds deadline) {
        deadline_.store(deadline, std::memory_order_relaxed);
    }

    /// How many members were lately busy at its priority, itself included.
    [[nodiscard]] unsigned busy_equals() const { return busy_equals_.load(std::memory_order_relaxed); }

    /// For the watchdog, with the member's latest verdict. Returns how soon it should be called again.
    std::chrono::nanoseconds step(const policy::Verdict& verdict, std::chrono::nanoseconds now);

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

    [[nodiscard]] std::chrono::nanoseconds time_run(std::chrono::nanoseconds now) const;
    [[nodiscard]] std::chrono::nanoseconds least_virtual_time(std::chrono::nanoseconds now) const;
    policy::Share own_share(std::chrono::nanoseconds now);
    [[nodiscard]] double largest_min_share(std::chrono::nanoseconds now) const;
    /// Adds the time run since the last charge to the virtual time, if that is `at_least` this much.
    bool charge(std::chrono::nanoseconds ran, std::chrono::nanoseconds at_least);
    [[nodiscard]] std::chrono::nanoseconds weighted(std::chrono::nanoseconds time) const {
        return std::chrono::duration_cast<std::chrono::nanoseconds>(time /
                                                                    weight_.load(std::memory_order_relaxed));
    }
    bool forget_old_lead(std::chrono::nanoseconds now) const;

    const shm::Membership& membership_;
    Meter& meter_;
    double min_share_;
    std::atomic<std::chrono::nanoseconds> deadline_{};
    std::atomic<double> weight_{1};
    std::atomic<unsigned> busy_equals_{1};

    /// The length of all bursts so far. During one it is negative, and the present time must be added.
    std::atomic<std::chrono::nanoseconds> burst_clock_{};
    std::atomic<std::chrono::nanoseconds> charged_{};
    /// What its virtual time comes to with the work that finishes soon.
    std::atomic<std::chrono::nanoseconds> after_last_work_{};

    // The watchdog's own.
    std::optional<Books> books_;
    std::array<policy::Stake, shm::slot_count> stakes_;  ///< Here, since the watchdog must not allocate.
};

}  // namespace deft::scheduler
