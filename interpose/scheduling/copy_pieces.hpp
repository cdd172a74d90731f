// A running copy is not cut short, so an outranked process makes a large one in pieces, with points between.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>

#include "interpose/driver/cuda.hpp"
#include "scheduler/meter.hpp"

namespace deft::scheduling {

struct Stream;

/// Bounds the pieces that are queued on one GPU, since each takes room in a work queue that the application
/// counts on. Used only inside WorkTracker::try_exclude_others().
class PieceBudget {
public:
    explicit PieceBudget(scheduler::Meter& meter) : meter_(meter) {}

    /// For a piece that goes at the end of this queue. False if too many earlier pieces have not begun.
    bool try_add(const scheduler::Queue& queue);

    /// Whether so many pieces can be added now, given work queues that have been lengthened.
    [[nodiscard]] bool has_room_for(std::size_t count) const;

private:
    struct Piece {
        const scheduler::Queue* queue = nullptr;
        std::chrono::nanoseconds work_before{0};

        [[nodiscard]] bool is_queued() const { return queue != nullptr && queue->finished() < work_before; }
    };

    scheduler::Meter& meter_;
    std::array<Piece, 192> pieces_{};
    std::size_t oldest_ = 0;
    Piece last_;
};

/// Cuts one copy up, within its Submission. Other threads submit nothing meanwhile, so that the copy stays
/// one step in its stream's order.
class CopyPieces {
public:
    /// With no `stream`, the copy stays whole.
    CopyPieces(Stream* stream, CUdeviceptr target, CUdeviceptr source, std::size_t size);
    ~CopyPieces();
    CopyPieces(const CopyPieces&) = delete;
    CopyPieces& operator=(const CopyPieces&) = delete;

    /// How much of what is `left` goes into the next piece.
    std::size_t next(std::size_t left);

private:
    Stream* stream_ = nullptr;  ///< Set while others are excluded.
    std::size_t piece_;
};

}  // namespace deft::scheduling
