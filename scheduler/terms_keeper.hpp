#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// Carries out a member's terms: it publishes its weights and its pause, and pays for its compute limits.
/// All but take_over() is for the watchdog, and takes no lock.
class TermsKeeper {
public:
    TermsKeeper(const shm::Membership& membership, const shm::Terms& terms, bool overlaps_others)
        : membership_(membership), terms_(terms.sealed()), overlaps_others_(overlaps_others) {}

    /// Before the first launch: takes on what was set for its whole job, account or user.
    void take_over(const std::string& dir);

    /// `spent` is the total of policy::Spending. Returns how soon it should be called again.
    std::chrono::nanoseconds step(std::chrono::nanoseconds spent, std::chrono::nanoseconds now);

private:
    using Word = std::atomic<std::uint64_t> shm::Control::*;

    void read_terms(std::chrono::nanoseconds now);
    bool stays_paused(std::chrono::nanoseconds now);
    /// Into the `paid_until` of the members that have the same `group`. Returns its new value.
    [[nodiscard]] std::chrono::nanoseconds pay(Word group, Word paid_until, double limit,
                                               std::chrono::nanoseconds cost,
                                               std::chrono::nanoseconds now) const;

    const shm::Membership& membership_;
    shm::Terms terms_;  ///< The last sealed ones.
    bool overlaps_others_;
    std::chrono::nanoseconds sealed_at_{0};

    std::chrono::nanoseconds spent_{0};
    bool has_limit_ = false;
    bool limited_ = false;

    unsigned interrupts_seen_ = 0;
    unsigned reprieves_ = 0;  ///< In this pause.
    std::chrono::nanoseconds reprieved_until_{0};
};

}  // namespace deft::scheduler
