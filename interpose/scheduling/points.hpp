// Preemption points: the places in a stream where its work stops while a more urgent process is active.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "config/options.hpp"
#include "interpose/scheduling/streams.hpp"
#include "shm/table/gates.hpp"

namespace deft::scheduling {

/// Places one GPU's points, as gates or as sync points. It takes no lock that it would wait for. Its state is
/// relaxed: a race moves one point, or one report of progress.
class PointPlacer {
public:
    PointPlacer(const shm::Membership& membership, bool under_mps)
        : membership_(membership), under_mps_(under_mps) {}

    /// Places a point before the stream's next work if one is due, and says whether it did. In sync mode this
    /// blocks while the process is held. `earlier_work` is the predicted GPU time so far, on all streams.
    bool before(Stream& stream, const std::optional<std::chrono::nanoseconds>& duration, bool graph,
                std::chrono::nanoseconds earlier_work) {
        const bool placed =
            stream.spacer.point_before(spacing(), duration, graph) && place(stream, earlier_work, graph);
        if (!uses_gates() && !membership_.gate().open()) {
            shm::wait_at_gate(membership_.slot());
        }
        return placed;
    }

    [[nodiscard]] bool uses_gates() const { return uses_gates_.load(std::memory_order_relaxed); }
    void set_mode(Mode mode);
    [[nodiscard]] Spacing spacing() const {
        const PackedSpacing packed = spacing_.load(std::memory_order_relaxed);
        return {packed.kernels, std::chrono::microseconds(packed.micros)};
    }
    void set_spacing(const Spacing& spacing);
    /// For good, whatever the mode.
    void give_up_gates();
    void fall_back_to_sync(std::string_view failed_step, CUresult result, std::string_view fix);

private:
    /// Small enough to be one lock-free word.
    struct alignas(8) PackedSpacing {
        std::uint32_t kernels;
        std::uint32_t micros;
    };

    bool place(Stream& stream, std::chrono::nanoseconds earlier_work, bool before_graph);
    bool place_gate(Stream& stream, std::uint32_t earlier_work_us, bool before_graph);
    void place_sync_point(Stream& stream, std::uint32_t earlier_work_us);
    void use_gates(bool wanted);

    const shm::Membership& membership_;
    bool under_mps_;
    std::atomic<bool> gates_work_{true};
    std::atomic<bool> uses_gates_{true};
    std::atomic<PackedSpacing> spacing_{};
    std::atomic<std::uint32_t> work_reported_us_{0};
    std::atomic<bool> after_graph_{false};
};

}  // namespace deft::scheduling
