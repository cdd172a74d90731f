// Whether a matrix product is worth cutting, and into which pieces.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "predictor/workload.hpp"
#include "support/quantities.hpp"

namespace deft::predictor {

/// Each piece costs a gate and the start of a kernel, which should stay within 4% of it.
inline constexpr std::chrono::microseconds shortest_piece{250};

/// How long a piece should take: `shortest_piece` times a power of two, so that it seldom changes. 0 if no
/// rival would gain from pieces.
std::chrono::nanoseconds piece_time_for(const Spacing& spacing, std::span<const Rival> rivals);

/// The output of a product. The summed dimension is never cut, so it has no part here.
struct OutputShape {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t batches = 1;
};

enum class Axis : std::uint8_t { columns, rows, batches };

struct Cut {
    Axis axis = Axis::columns;
    std::int64_t size = 0;    ///< Of each piece along the axis. The last one takes what is left.
    std::int64_t length = 0;  ///< Of the whole along the axis.

    [[nodiscard]] std::int64_t pieces() const { return (length + size - 1) / size; }
    bool operator==(const Cut&) const = default;
};

/// A GPU computes one tile on each multiprocessor at a time, which is a wave. With fewer than two waves,
/// pieces would each take as long as the whole.
bool fills_two_waves(const OutputShape& shape, int multiprocessors);

/// The cuts that add next to no waves, with the nearest to `piece_time` first. A library may use another
/// kernel for some sizes, hence the choice. Empty if the product is too short to gain.
std::vector<Cut> cuts_for(const OutputShape& shape, int multiprocessors, std::chrono::nanoseconds whole_time,
                          std::chrono::nanoseconds piece_time);

}  // namespace deft::predictor
