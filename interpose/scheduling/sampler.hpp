#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "interpose/driver/timer.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/planning/durations.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduling {

/// Times a few of one context's launches and points. What finds it busy or full goes untimed, so no launch
/// waits for it.
class Sampler {
public:
    /// Where the cost of a launch came from.
    enum class Basis : std::uint8_t {
        timing,        ///< Of the same work.
        other_shapes,  ///< Of its function.
        nothing,
        made_good  ///< Nothing, but another sample of its function has corrected it since.
    };

    struct Sample {
        enum class Phase : std::uint8_t { open, recorded, failed };

        CUstream stream = nullptr;
        driver::Timer timer;
        std::atomic<Phase> phase{Phase::open};
        std::optional<scheduler::Probe> probe;

        // For a launch.
        predictor::WorkKey key = 0;
        predictor::WorkKey function = 0;
        std::chrono::nanoseconds cost{0};  ///< As the meter has counted it.
        Basis basis = Basis::timing;
        std::chrono::nanoseconds started_at{0};
        std::chrono::nanoseconds idle_call{0};  ///< The host's call, if the GPU may have waited for that.
        std::uint32_t stalls_before = 0;
        std::optional<std::chrono::nanoseconds> waited_before;  ///< At the gate, if it has gates inside.
        scheduler::Queue* queue = nullptr;
        std::chrono::nanoseconds queue_total{0};  ///< All up to here has finished when the sample has.
    };

    struct Launch {
        predictor::WorkKey key = 0;
        predictor::WorkKey function = 0;
        predictor::KernelProfile::Estimate estimate;
        bool for_a_plan = false;  ///< And not only for the meter, which must cost next to nothing.
        bool has_gates = false;
    };

    Sampler(scheduler::Durations& durations, scheduler::Meter& meter, const shm::Membership& membership);

    /// For a new context, and for the end of one.
    void restart(CUcontext context);
    void stop();
    void destroy_events();

    // The streams that have run kernels, which decide whether timing is safe: see work_queues.hpp.
    void stream_added();
    void stream_removed() { streams_.fetch_sub(1, std::memory_order_relaxed); }
    [[nodiscard]] bool enabled() const;
    /// Whether anything may be put straight behind a launch, where it would hold up a shared queue.
    [[nodiscard]] bool may_time() const;

    // Each begin gives null or a sample, which goes to its end after the call.
    Sample* begin_launch(CUstream stream, const Launch& launch);
    /// `queue` has counted the launch at `cost`. It is null if the launch failed.
    void end_launch(Sample& sample, scheduler::Queue* queue, std::chrono::nanoseconds cost,
                    bool runs_at_once) const;
    Sample* begin_point(CUstream stream, scheduler::Probe kind);
    void end_point(Sample* sample, bool succeeded) const;

    /// Moves finished samples into the durations and the meter.
    void collect();

private:
    static constexpr std::size_t capacity = 256;
    // A sample costs some microseconds. New work is timed in a rush. After that, however fast the shapes
    // change, a plan gets at most one launch in eight, and the meter alone one in 512, beside one
    // for every few milliseconds of long work.
    static constexpr std::uint64_t sample_price = 512;
    static constexpr std::uint64_t earned_for_a_plan = sample_price / 8;
    static constexpr std::uint64_t full_budget = 8192 * sample_price;

    bool can_afford(const Launch& launch, std::uint64_t launches);
    /// Null if there is no room.
    Sample* claim(CUstream stream, std::optional<scheduler::Probe> probe);
    Sample* start(Sample* sample) const;
    [[nodiscard]] std::chrono::nanoseconds waited_at_gate() const;
    void learn_from(const Sample& sample);
    /// `time` is the sample's, and `others` the number of processes that it was time-sliced with.
    void correct_cost(const Sample& sample, std::chrono::nanoseconds time, unsigned others);

    scheduler::Durations& durations_;
    scheduler::Meter& meter_;
    const shm::Membership& membership_;
    // Relaxed: a launch comes after the set-up of its context, and a lost count only moves a sample.
    std::atomic<CUcontext> context_{nullptr};
    std::atomic<std::size_t> streams_{0};
    std::atomic<std::size_t> most_streams_{1};
    std::atomic<std::chrono::nanoseconds> settled_at_{};  ///< Nothing is timed before then.
    std::atomic<std::uint64_t> launches_{0};
    std::atomic<std::size_t> pending_{0};  ///< Written under the lock.

    std::mutex mutex_;  ///< Not held while an event is recorded, which blocks in a full stream.
    std::array<Sample, capacity> samples_;
    std::array<Sample*, capacity> order_{};  ///< Those that are pending, oldest first; then the free ones.
    std::uint64_t launches_paid_ = 0;        ///< Those that the budget has counted.
    std::uint64_t samples_taken_ = 0;
    std::array<std::uint64_t, 3> points_{};  ///< By Probe.
    std::uint64_t budget_ = full_budget;
};

}  // namespace deft::scheduling
