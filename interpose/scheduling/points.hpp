// Preemption points: the places in a stream where its work stops while a more urgent process is active.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "interpose/scheduling/streams.hpp"
#include "support/options.hpp"

namespace deft::scheduling {

/// Places one GPU's points, as gates or as sync points. Lock-free but for the sampler, which it never waits
/// for.
class PointPlacer {
public:
    PointPlacer(const shm::Membership& membership, const Spacing& spacing)
        : membership_(membership), spacing_(spacing) {}

    /// Places a point before the stream's next work if one is due. In sync mode this blocks while the process
    /// is held. Returns the sample to finish after the launch, if that work is being timed.
    Sampler::Sample* before(Stream& stream, predictor::WorkKey work, bool alone);

    [[nodiscard]] bool uses_gates() const { return !sync_mode_.load(std::memory_order_relaxed); }
    void use_sync_points();
    void fall_back_to_sync(std::string_view failed_step, CUresult result, std::string_view fix);

private:
    void place_gate(Stream& stream);
    void place_sync_point(Stream& stream);
    [[nodiscard]] std::uint32_t work_submitted_us() const;

    const shm::Membership& membership_;
    Spacing spacing_;
    std::atomic<bool> sync_mode_{false};
    // Predicted GPU time, for the minimum share. Relaxed: a race misplaces one report.
    std::atomic<std::int64_t> work_submitted_ns_{0};
    std::atomic<std::uint32_t> work_reported_us_{0};
};

}  // namespace deft::scheduling
