#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "config/account.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// Carries out a member's terms: it publishes its weights, its pause and whether it only observes, and pays
/// for its compute limits. All but take_over() is for the watchdog, and takes no lock.
class TermsKeeper {
public:
    TermsKeeper(const shm::Membership& membership, const shm::Applicant& applicant, Account user,
                bool may_observe)
        : membership_(membership),
          terms_(applicant.terms.sealed()),
          user_(std::move(user)),
          overlaps_others_(applicant.runs_beside),
          may_observe_(may_observe) {}

    /// Before the first launch: takes on what was set for its whole job or user. `uuid` is the GPU's.
    void take_over(const std::string& dir, const std::string& uuid);

    /// The first two are as in policy::Spending. Returns how soon it should be called again.
    std::chrono::nanoseconds step(std::chrono::nanoseconds spent, bool kernel_unseen,
                                  std::chrono::nanoseconds now);

private:
    using Word = std::atomic<std::uint64_t> shm::Control::*;

    void take_over_from_members(const std::string& table);
    void publish_account() const;
    void read_terms(std::chrono::nanoseconds now);
    [[nodiscard]] bool observes() const;
    bool stays_paused(std::chrono::nanoseconds now);
    /// Into the `paid_until` of the members that have the same `group`. Returns its new value.
    [[nodiscard]] std::chrono::nanoseconds pay(Word group, Word paid_until, double limit,
                                               std::chrono::nanoseconds cost,
                                               std::chrono::nanoseconds now) const;

    const shm::Membership& membership_;
    shm::Terms terms_;  ///< The last sealed ones.
    Account user_;
    bool overlaps_others_;
    bool may_observe_;
    std::chrono::nanoseconds sealed_at_{0};

    std::chrono::nanoseconds spent_{0};
    bool has_limit_ = false;
    bool limited_ = false;

    unsigned interrupts_seen_ = 0;
    unsigned reprieves_ = 0;  ///< In this pause.
    std::chrono::nanoseconds reprieved_at_{0};
    std::chrono::nanoseconds reprieve_left_{0};
    std::chrono::nanoseconds stepped_at_{0};
};

}  // namespace deft::scheduler
