#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "policy/demand.hpp"
#include "policy/gap_bridge.hpp"
#include "predictor/traffic.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/share_keeper.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// Knows whether this process has work on one GPU, keeps a log of its latest bursts, and publishes the demand
/// that follows from them.
///
/// While there is work, a submission costs two atomic additions. The lock covers only the changes between
/// having work and having none, and is never held across a call to the back end.
class WorkTracker {
public:
    /// The state at one moment. No two are equal if a submission began in between.
    class Snapshot {
    public:
        Snapshot() : Snapshot(0) {}
        explicit Snapshot(std::uint64_t word) : word_(word) {}

        [[nodiscard]] bool has_work() const { return (word_ & has_work_bit) != 0; }
        [[nodiscard]] std::uint64_t open_calls() const { return word_ % one_finished_call / one_open_call; }
        [[nodiscard]] bool submitting() const { return open_calls() != 0; }
        [[nodiscard]] std::uint64_t submissions() const { return word_ / one_finished_call; }
        bool operator==(const Snapshot&) const = default;

    private:
        friend class WorkTracker;
        std::uint64_t word_;
    };

    enum class Change : std::uint8_t { none, burst_resumed, burst_began };

    struct Log {
        std::vector<predictor::Burst> bursts;  ///< Finished ones, oldest first.
        std::uint64_t total = 0;               ///< With those that the log has dropped.
        std::optional<predictor::Burst> current;
    };

    WorkTracker(const shm::Membership& membership, Meter& meter, ShareKeeper& shares)
        : membership_(membership), meter_(meter), shares_(shares) {}

    /// The gates that this process may close are closed when this returns.
    Change submission_begins() {
        const std::uint64_t before = word_.fetch_add(one_open_call);
        if ((before & exclusive_bit) != 0) [[unlikely]] {
            wait_for_admission();
        }
        return Snapshot(before).has_work() ? Change::none : work_arrives();
    }
    void submission_ends() { word_.fetch_add(one_finished_call - one_open_call); }

    /// Within a submission: makes those that begin from now on wait. False if another is under way.
    bool try_exclude_others();
    void admit_others() { word_.fetch_and(~exclusive_bit); }

    /// Tells kinds of burst apart. Relaxed: it is read when the work has finished, long after.
    void set_first_work(std::uint64_t key) { first_work_.store(key, std::memory_order_relaxed); }

    [[nodiscard]] Snapshot snapshot() const { return Snapshot(word_.load()); }

    /// Nothing that was submitted before `seen` can run any more. Ignored if more has come since.
    /// True if the burst goes on for a moment, so that refresh() must follow soon.
    bool work_runs_out(Snapshot seen, std::chrono::nanoseconds now);

    /// Publishes the demand as it is now, and returns when it will next begin or end by itself.
    /// `predicted_end` is that of the work as it was at `seen`.
    std::chrono::nanoseconds refresh(std::chrono::nanoseconds now, Snapshot seen = {},
                                     std::chrono::nanoseconds predicted_end = policy::never);

    /// Ignored if a burst has begun since there were `bursts` in all.
    void expect(std::uint64_t bursts, const std::optional<policy::Expectation>& next);

    /// policy::WorkHistory explains both. A longer grace begins with the next burst.
    void set_deadline(std::chrono::nanoseconds deadline, std::chrono::nanoseconds grace);

    /// Calls `rejoin`, which writes the slot afresh, and then publishes the true state again.
    void republish_after(const std::function<void()>& rejoin);

    [[nodiscard]] Log log(std::size_t most) const;

private:
    static constexpr std::uint64_t has_work_bit = 1;
    static constexpr std::uint64_t exclusive_bit = 2;
    static constexpr std::uint64_t one_open_call = 4;
    static constexpr std::uint64_t one_finished_call = 1U << 20U;

    /// What the table has, and what the gates were last settled for.
    struct Published {
        policy::Demand demand;
        bool in_need = false;
        bool has_work = false;
        bool in_burst = false;

        bool operator==(const Published&) const = default;
    };

    void wait_for_admission();
    Change work_arrives();
    void begin_burst(std::chrono::nanoseconds now);
    void end_burst();
    void note_company(std::chrono::nanoseconds now);
    void publish(std::chrono::nanoseconds now);
    predictor::Burst& latest() { return log_[(bursts_ - 1) % log_.size()]; }

    const shm::Membership& membership_;
    Meter& meter_;
    ShareKeeper& shares_;
    std::atomic<std::uint64_t> word_{0};
    std::atomic<std::uint64_t> first_work_{0};

    mutable std::mutex mutex_;
    policy::WorkHistory history_;
    std::chrono::nanoseconds next_grace_{0};
    policy::GapBridge bridge_;
    Published published_;

    bool burst_open_ = false;
    std::uint64_t bursts_ = 0;
    // When the latest burst began.
    std::uint64_t submissions_before_ = 0;
    std::chrono::nanoseconds gpu_time_before_{0};
    std::chrono::nanoseconds waited_before_{0};
    std::array<predictor::Burst, 256> log_{};
};

}  // namespace deft::scheduler
