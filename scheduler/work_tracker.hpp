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
#include "policy/hold_account.hpp"
#include "policy/late_closing.hpp"
#include "predictor/traffic.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/request_tracker.hpp"
#include "scheduler/share_keeper.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// Knows whether this process has work on one GPU, keeps a log of its latest bursts and requests, and
/// publishes the demand that follows from them.
///
/// While there is work and nobody to hold, a submission costs two atomic additions. The lock is never held
/// across a call to the back end.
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

    WorkTracker(const shm::Membership& membership, Meter& meter, ShareKeeper& shares,
                const RequestRule& rule = {})
        : membership_(membership), meter_(meter), shares_(shares), requests_(membership, rule) {}

    /// `what` stands for the function or graph. If the process needs the GPU now, the gates that it may close
    /// are closed when this returns.
    Change submission_begins(std::uint64_t what = 0) {
        const std::uint64_t before = word_.fetch_add(one_open_call);
        if ((before & exclusive_bit) != 0) [[unlikely]] {
            wait_for_admission();
        }
        return Snapshot(before).has_work() ? Change::none : work_arrives(what);
    }
    void submission_ends() { word_.fetch_add(one_finished_call - one_open_call); }

    /// Whether a process that it may hold is busy. Without one, following each launch would only slow it.
    [[nodiscard]] bool has_company() const { return has_company_.load(std::memory_order_relaxed); }

    /// Within a submission, before each launch, if it has company.
    void launching(std::uint64_t what, std::chrono::nanoseconds cost, policy::Known known);

    /// The same, if it may be held: what its host last waited for is no longer the end of its work.
    void more_work_follows() {
        expected_end_.store(policy::never, std::memory_order_relaxed);
        if (membership_.status().is(shm::Status::finishes_soon)) [[unlikely]] {
            set_finishes_soon(false);
        }
    }

    /// For the watchdog. Work that outlasts its prediction must not leave the next member's gate open.
    void note_late_end(std::chrono::nanoseconds now);

    // Around a call in which the host waits for the GPU. The gates are closed when the first returns.
    void wait_begins();
    void wait_ends() {
        waiters_.fetch_sub(1);
        shares_.wait_ends();
    }
    /// The host has asked whether some work has finished. If it has not, it is needed from now on.
    void queried(bool finished);

    /// Within a submission: makes other threads' new ones wait. False if another is under way.
    bool try_exclude_others();
    void admit_others() {
        excluding = nullptr;
        word_.fetch_and(~exclusive_bit);
    }
    /// False once another thread has grown tired of waiting.
    [[nodiscard]] bool excludes_others() const {
        return excluding == this && (word_.load() & exclusive_bit) != 0;
    }

    /// Tells kinds of burst apart. Relaxed: it is read when the work has finished, long after.
    void set_first_work(std::uint64_t key) { first_work_.store(key, std::memory_order_relaxed); }

    [[nodiscard]] Snapshot snapshot() const { return Snapshot(word_.load()); }

    /// Nothing that was submitted before `seen` can run any more. Ignored if more has come since.
    /// Returns how soon refresh() must follow, which is `never` unless the demand goes on for a moment.
    std::chrono::nanoseconds work_runs_out(Snapshot seen, std::chrono::nanoseconds now);

    /// Publishes the demand as it is now, and returns when it will next begin or end by itself.
    /// `predicted_end` is that of the work as it was at `seen`.
    std::chrono::nanoseconds refresh(std::chrono::nanoseconds now, Snapshot seen = {},
                                     std::chrono::nanoseconds predicted_end = policy::never);

    /// Ignored if anything has begun since the log of requests had this total.
    void expect(std::uint64_t total, const std::optional<policy::Expectation>& next);

    /// policy::WorkHistory explains both. A longer grace begins with the next request.
    void set_deadline(std::chrono::nanoseconds deadline, std::chrono::nanoseconds grace,
                      const predictor::MissRule& misses = {});

    /// Whether the host has waited much longer than its work should have taken, since the last call.
    bool take_surprise() { return surprised_.exchange(false, std::memory_order_relaxed); }

    void set_company(const std::optional<policy::Company>& company);

    /// The time in which it has needed the GPU and left it idle. Takes no lock. Relaxed: it is a statistic.
    [[nodiscard]] std::chrono::nanoseconds idle_in_need() const {
        return idle_in_need_.load(std::memory_order_relaxed);
    }

    /// Calls `rejoin`, which writes the slot afresh, and then publishes the true state again.
    void republish_after(const std::function<void()>& rejoin);

    [[nodiscard]] Log log(std::size_t most) const;
    /// The same for requests. `current` is only a part of one.
    [[nodiscard]] Log request_log(std::size_t most) const;
    [[nodiscard]] RequestTotals request_totals() const;

    /// At exit: ends the last request, unless its work is still running.
    void finish();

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

    [[gnu::tls_model("initial-exec")]] static inline constinit thread_local const WorkTracker* excluding =
        nullptr;

    void wait_for_admission();
    Change work_arrives(std::uint64_t what);
    void note_first_launch(std::uint64_t what);
    [[nodiscard]] bool resumes_burst(std::uint64_t what, std::chrono::nanoseconds now) const;
    void begin_stretch(std::uint64_t what, std::chrono::nanoseconds now);
    void end_stretch(std::chrono::nanoseconds now);
    void host_needs_work();
    void expect_end();
    void set_finishes_soon(bool value);
    void begin_burst(std::chrono::nanoseconds now);
    void end_burst();
    void note_company(std::chrono::nanoseconds now);
    void publish(std::chrono::nanoseconds now);
    /// Writes `published_` to the table, and settles the gates that depend on the change.
    void announce(const Published& before);
    predictor::Burst& latest() { return log_[(bursts_ - 1) % log_.size()]; }

    const shm::Membership& membership_;
    Meter& meter_;
    ShareKeeper& shares_;
    std::atomic<std::uint64_t> word_{0};
    std::atomic<std::uint64_t> first_work_{0};
    // Sequentially consistent: either a new stretch sees the waiter, or the waiter sees the stretch.
    std::atomic<unsigned> waiters_{0};
    std::atomic<bool> in_stretch_{false};
    std::atomic<bool> query_failed_{false};
    std::atomic<bool> has_company_{false};      ///< Relaxed: without it, a stretch just holds from its start.
    std::atomic<bool> host_has_waited_{false};  ///< Relaxed: a race joins or splits one burst.
    std::atomic<std::chrono::nanoseconds> idle_in_need_{};
    // Relaxed: they only decide what is timed.
    std::atomic<bool> surprised_{false};
    /// When the work that the host waits for should be done, not counting any time behind a closed gate.
    std::atomic<std::chrono::nanoseconds> expected_end_{policy::never};

    mutable std::mutex mutex_;
    policy::WorkHistory history_;
    std::chrono::nanoseconds next_grace_{0};
    policy::Company company_;
    policy::GapBridge bridge_;
    policy::GapBridge pause_;
    policy::LateClosing late_;
    policy::HoldAccount account_;
    RequestTracker requests_;
    Published published_;

    /// How each of the latest bursts began, if the host ended it by waiting. Otherwise 0.
    std::array<std::uint64_t, policy::largest_group> awaited_{};
    std::chrono::nanoseconds hiccups_left_{0};
    bool waited_late_ = false;

    bool burst_open_ = false;
    std::uint64_t bursts_ = 0;
    // When the latest burst began.
    std::uint64_t began_with_ = 0;
    std::uint64_t submissions_before_ = 0;
    std::chrono::nanoseconds held_before_{0};
    std::chrono::nanoseconds gpu_time_before_{0};
    std::chrono::nanoseconds waited_before_{0};
    std::array<predictor::Burst, 256> log_{};
};

}  // namespace deft::scheduler
