#pragma once

#include "interpose/scheduling/context_set.hpp"
#include "interpose/scheduling/copy_pieces.hpp"
#include "interpose/scheduling/points.hpp"
#include "interpose/scheduling/streams.hpp"
#include "scheduler/member.hpp"

namespace deft::scheduling {

/// The scheduler's CUDA back end for one GPU. Never destroyed.
class Gpu final : public scheduler::Backend {
public:
    Gpu(CUdevice device, scheduler::Member& member, bool under_mps)
        : device_(device), member_(member), points_(member, under_mps) {}

    [[nodiscard]] CUdevice device() const { return device_; }
    scheduler::Member& member() { return member_; }
    [[nodiscard]] const scheduler::Member& member() const { return member_; }
    ContextSet& contexts() { return contexts_; }
    StreamSet& streams() { return streams_; }
    PointPlacer& points() { return points_; }
    PieceBudget& piece_budget() { return piece_budget_; }

private:
    scheduler::Progress progress() override { return streams_.progress(); }
    void collect_timings() override { contexts_.collect_timings(); }
    void switch_in() override { streams_.switch_in(); }
    predictor::PointKind use_mode(Mode mode) override { return points_.use_mode(mode); }
    bool follow_slot() override { return contexts_.abandon_gates(); }
    [[nodiscard]] std::optional<std::uint64_t> allocated_bytes() const override;

    CUdevice device_;
    scheduler::Member& member_;
    PointPlacer points_;
    StreamSet streams_{member_.meter()};
    ContextSet contexts_{*this};
    PieceBudget piece_budget_{member_.meter()};
};

}  // namespace deft::scheduling
