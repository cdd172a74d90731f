// Whether a matrix product is worth cutting, and into which pieces.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "predictor/workload.hpp"
#include "support/quantities.hpp"

namespace deft::predictor {

/// Each piece costs a gate and the start of a kernel, which should stay within 4% of it.
inline constexpr std::chrono::microseconds shortest_piece{250};

/// How long a piece should take: `shortest_piece` times a power of two, so that it seldom changes. 0 if none
/// of these rivals would gain from pieces.
std::chrono::nanoseconds piece_time_for(const Spacing& spacing, std::span<const Rival> rivals);

/// The output of a product. The summed dimension is never cut, so it has no part here.
struct OutputShape {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t batches = 1;
};

/// The block of the output that a few multiprocessors compute together. The usual one is two tiles of 128 by
/// 256, either way round.
struct Tile {
    std::int64_t rows = 256;
    std::int64_t columns = 256;
    std::int64_t multiprocessors = 2;

    bool operator==(const Tile&) const = default;
};

/// From the name of a kernel, such as nvjet_sm90_tst_320x128_64x3_1x2, and the blocks in its cluster. A wrong
/// guess only makes the pieces fill their waves less well.
Tile tile_of(std::string_view kernel, unsigned cluster);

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
                          std::chrono::nanoseconds piece_time, const Tile& tile = {});

}  // namespace deft::predictor
