// A running copy is not cut short, so an outranked process makes a large one in pieces, with points between.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {

class Gpu;

/// Bounds the pieces that are queued on one GPU: a stream that is about 1,024 operations behind blocks its
/// host, which the application does not expect of a few copies. Used only inside
/// Activity::try_exclude_others().
class PieceBudget {
public:
    /// Both are in predicted GPU time. False if too many earlier pieces have not begun.
    bool try_add(std::chrono::nanoseconds submitted, std::chrono::nanoseconds finished);

private:
    std::array<std::chrono::nanoseconds, 192> starts_{};
    std::size_t oldest_ = 0;
};

/// Cuts one copy up, within its Submission. Other threads submit nothing meanwhile, so that the copy stays
/// one step in its stream's order.
class CopyPieces {
public:
    /// With no `gpu`, the copy stays whole.
    CopyPieces(Gpu* gpu, CUdeviceptr target, CUdeviceptr source, std::size_t size);
    ~CopyPieces();
    CopyPieces(const CopyPieces&) = delete;
    CopyPieces& operator=(const CopyPieces&) = delete;

    /// How much of what is `left` goes into the next piece.
    std::size_t next(std::size_t left);

private:
    Gpu* gpu_ = nullptr;  ///< Set while others are excluded.
    std::size_t piece_;
};

}  // namespace deft::scheduling
