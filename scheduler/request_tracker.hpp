#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "policy/grouping.hpp"
#include "predictor/traffic.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

struct RequestTotals {
    std::uint64_t requests = 0;
    std::uint64_t misses = 0;
    predictor::Request worst_miss;  ///< The longest.
};

/// Puts a process's bursts together into requests, holds those against the deadline, and logs them, also in
/// the table. The work tracker calls it under its lock.
class RequestTracker {
public:
    RequestTracker(const shm::Membership& membership, const RequestRule& rule);

    void set_miss_rule(const predictor::MissRule& rule) { miss_rule_ = rule; }

    /// Whether work that comes after this gap belongs to another request, however short the gap is.
    [[nodiscard]] bool separates(std::chrono::nanoseconds gap) const;

    /// Returns the start of the burst's request.
    std::chrono::nanoseconds burst_begins(std::chrono::nanoseconds now);
    void work_runs_out();
    /// `function` is that of its first launch.
    void burst_ends(const predictor::Burst& burst, std::uint64_t function);

    /// Between bursts: ends the open request if nothing more can belong to it. Returns when to call again.
    std::chrono::nanoseconds refresh(std::chrono::nanoseconds now);
    /// Ends it in any case.
    void close();

    /// What there is so far of a request that may go on.
    [[nodiscard]] const std::optional<predictor::Request>& open() const { return open_; }
    [[nodiscard]] const RequestTotals& totals() const { return totals_; }

    /// Counts the entries of the log. Requests that were regrouped have been entered twice.
    [[nodiscard]] std::uint64_t logged() const { return logged_; }
    /// Appends the latest, oldest first.
    void copy_log(std::size_t most, std::vector<predictor::Request>& out) const;

private:
    /// Notes whether it has missed the deadline, and who was in the way.
    void judge(predictor::Request& request);
    void regroup(std::size_t groups);
    void log(const predictor::Request& request) { log_[logged_++ % log_.size()] = request; }

    const shm::Membership& membership_;
    RequestRule::Kind kind_;
    policy::Grouper grouper_;
    predictor::MissRule miss_rule_;

    std::optional<predictor::Request> open_;
    std::chrono::nanoseconds last_end_ = -policy::never / 8;  ///< Of a burst.
    std::uint64_t range_ = 0;                                 ///< The marked one in which the latest began.

    std::array<predictor::Request, 256> log_{};
    std::uint64_t logged_ = 0;
    std::uint64_t first_valid_ = 0;

    /// Regrouping lowers these. Tools take the totals for counters, so those wait until that is made up.
    std::uint64_t requests_ = 0;
    std::uint64_t misses_ = 0;
    RequestTotals totals_;
};

}  // namespace deft::scheduler
