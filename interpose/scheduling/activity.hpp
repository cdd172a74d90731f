#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

#include "policy/gap_bridge.hpp"
#include "shm/membership.hpp"

namespace deft::scheduling {

/// Whether this process is active on one GPU, kept true in the table.
///
///   idle --submission--> running --work finished--> bridging --bridge over--> idle
///                           ^----------submission------'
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
        [[nodiscard]] bool submitting() const { return (word_ & (one_finished_call - one_open_call)) != 0; }
        bool operator==(const Snapshot&) const = default;

    private:
        friend class Activity;
        std::uint64_t word_ = 0;
    };

    explicit Activity(const shm::Membership& membership) : membership_(membership) {}

    /// The gates below are closed when this returns. True if the process was not running before.
    bool submission_begins() {
        return !Snapshot(word_.fetch_add(one_open_call)).running() && start_running();
    }
    void submission_ends() { word_.fetch_add(one_finished_call - one_open_call); }

    [[nodiscard]] Snapshot snapshot() const { return Snapshot(word_.load()); }

    /// All work submitted before `seen` has finished. Ignored if more has come since.
    /// True if the process is now bridging, and end_bridge() must follow.
    bool work_finished(Snapshot seen, std::chrono::nanoseconds now);

    /// Turns idle if the bridge is over. Returns what is left of it otherwise.
    std::optional<std::chrono::nanoseconds> end_bridge(std::chrono::nanoseconds now);

private:
    static constexpr std::uint64_t running_bit = 1;
    static constexpr std::uint64_t one_open_call = 2;
    static constexpr std::uint64_t one_finished_call = 1U << 20U;

    bool start_running();
    void turn_idle();

    const shm::Membership& membership_;
    std::atomic<std::uint64_t> word_{0};

    std::mutex mutex_;
    bool in_burst_ = false;
    std::optional<std::chrono::nanoseconds> finished_at_;
    policy::GapBridge bridge_;
};

}  // namespace deft::scheduling
