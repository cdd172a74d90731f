#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "policy/gap_bridge.hpp"
#include "predictor/demand.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduling {

/// Whether this process is active on one GPU, kept true in the table, and a log of its latest bursts.
///
///   idle or reserved --submission--> running --work finished--> bridging --bridge over--> idle
///                                       ^----------submission------'
///
/// While running, a submission costs two atomic additions. The lock covers only the changes of state, and
/// is never held across a CUDA call.
class Activity {
public:
    /// The state at one moment. No two are equal if a submission began in between.
    class Snapshot {
    public:
        Snapshot() = default;
        explicit Snapshot(std::uint64_t word) : word_(word) {}

        [[nodiscard]] bool running() const { return (word_ & running_bit) != 0; }
        [[nodiscard]] std::uint64_t open_calls() const { return word_ % one_finished_call / one_open_call; }
        [[nodiscard]] bool submitting() const { return open_calls() != 0; }
        [[nodiscard]] std::uint64_t submissions() const { return word_ / one_finished_call; }
        bool operator==(const Snapshot&) const = default;

    private:
        friend class Activity;
        std::uint64_t word_ = 0;
    };

    enum class Change : std::uint8_t { none, burst_resumed, burst_began };

    struct History {
        std::vector<predictor::Burst> bursts;  ///< Finished ones, oldest first.
        std::uint64_t total = 0;               ///< With those that the log has dropped.
        std::optional<predictor::Burst> current;
    };

    explicit Activity(const shm::Membership& membership) : membership_(membership) {}

    /// The gates below are closed when this returns.
    Change submission_begins() {
        const std::uint64_t before = word_.fetch_add(one_open_call);
        if ((before & exclusive_bit) != 0) [[unlikely]] {
            wait_for_admission();
        }
        return Snapshot(before).running() ? Change::none : start_running();
    }
    void submission_ends() { word_.fetch_add(one_finished_call - one_open_call); }

    /// Within a submission: makes those that begin from now on wait. False if another is under way.
    bool try_exclude_others();
    void admit_others() { word_.fetch_and(~exclusive_bit); }

    // For the log, and relaxed: they are read when the work has finished, long after.
    void set_first_work(std::uint64_t key) { first_work_.store(key, std::memory_order_relaxed); }
    /// Returns the predicted GPU time of all earlier work.
    std::chrono::nanoseconds add_gpu_time(std::chrono::nanoseconds time) {
        return std::chrono::nanoseconds(gpu_time_ns_.fetch_add(time.count(), std::memory_order_relaxed));
    }
    [[nodiscard]] std::chrono::nanoseconds gpu_time() const {
        return std::chrono::nanoseconds(gpu_time_ns_.load(std::memory_order_relaxed));
    }

    [[nodiscard]] Snapshot snapshot() const { return Snapshot(word_.load()); }

    /// All work submitted before `seen` has finished. Ignored if more has come since.
    /// True if the process is now bridging, and end_bridge() must follow.
    bool work_finished(Snapshot seen, std::chrono::nanoseconds now);

    /// Turns idle if the bridge is over. Returns what is left of it otherwise.
    std::optional<std::chrono::nanoseconds> end_bridge(std::chrono::nanoseconds now);

    /// Holds the others for the next burst, unless one has begun since there were `bursts` in all.
    void reserve(std::uint64_t bursts, std::chrono::nanoseconds now);
    void cancel_reservation();

    /// Lets later bursts hold nobody for their first `limit`; or, without one, from their start.
    void set_leniency(std::optional<std::chrono::nanoseconds> limit);
    void limit_leniency(std::chrono::nanoseconds now);

    /// Calls `rejoin`, which leaves the member idle, and then tells the table the true state.
    void republish_after(const std::function<void()>& rejoin);

    [[nodiscard]] History history(std::size_t most) const;

private:
    static constexpr std::uint64_t running_bit = 1;
    static constexpr std::uint64_t exclusive_bit = 2;
    static constexpr std::uint64_t one_open_call = 4;
    static constexpr std::uint64_t one_finished_call = 1U << 20U;

    void wait_for_admission();
    Change start_running();
    void begin_burst(std::chrono::nanoseconds now);
    void turn_idle();
    void count_burst();
    predictor::Burst& latest() { return log_[(bursts_ - 1) % log_.size()]; }

    const shm::Membership& membership_;
    std::atomic<std::uint64_t> word_{0};
    std::atomic<std::uint64_t> first_work_{0};
    std::atomic<std::int64_t> gpu_time_ns_{0};

    mutable std::mutex mutex_;
    bool in_burst_ = false;
    bool reserved_ = false;
    std::optional<std::chrono::nanoseconds> leniency_;
    std::chrono::nanoseconds finished_at_{0};
    policy::GapBridge bridge_;
    std::uint64_t bursts_ = 0;
    std::uint64_t submissions_before_burst_ = 0;
    std::chrono::nanoseconds gpu_time_before_burst_{0};
    std::array<predictor::Burst, 256> log_{};
};

}  // namespace deft::scheduling
