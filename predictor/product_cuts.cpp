#include "predictor/product_cuts.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

namespace deft::predictor {
namespace {

constexpr std::int64_t most_pieces_of_a_product = 64;
constexpr double most_waves = 1.05;  // Against the whole.

std::int64_t rounded_up(std::int64_t amount, std::int64_t unit) {
    return (amount + unit - 1) / unit;
}

/// The wait that makes no difference to a rival.
std::chrono::nanoseconds harmless_wait(const Traffic& traffic) {
    return traffic.deadline
               ? std::chrono::duration_cast<std::chrono::nanoseconds>(traffic.slack() * traffic.trust)
               : traffic.latency / 20;
}

}  // namespace

std::chrono::nanoseconds piece_time_for(const Spacing& spacing, std::span<const Rival> rivals) {
    using std::chrono::nanoseconds;
    nanoseconds harmless = nanoseconds::max();
    for (const Rival& rival : rivals) {
        harmless = std::min(harmless, harmless_wait(rival.traffic));
    }
    if (rivals.empty() || spacing.kernels > 1) {
        return nanoseconds(0);
    }
    nanoseconds time = shortest_piece;
    while (2 * time <= std::max<nanoseconds>(spacing.time, harmless)) {
        time *= 2;
    }
    return time;
}

Tile tile_of(std::string_view kernel, unsigned cluster) {
    const char* const end = kernel.data() + kernel.size();
    for (const char* at = kernel.data(); at != end; ++at) {
        std::uint16_t rows = 0;
        std::uint16_t columns = 0;
        const char* const cross = std::from_chars(at, end, rows).ptr;
        if (rows == 0 || cross == end || *cross != 'x' ||
            std::from_chars(cross + 1, end, columns).ptr == cross + 1) {
            continue;
        }
        // A multiprocessor takes several small tiles at a time, and nothing tells how many.
        if (rows * std::int64_t{columns} < 128 * 192 || rows % 8 != 0 || columns % 8 != 0 || cluster > 2) {
            break;
        }
        // Two blocks share the longer edge.
        const std::int64_t blocks = std::max(cluster, 1U);
        return rows < columns ? Tile{blocks * rows, columns, blocks} : Tile{rows, blocks * columns, blocks};
    }
    return {};
}

bool fills_two_waves(const OutputShape& shape, int multiprocessors) {
    constexpr Tile usual;
    constexpr double tile = 1.0 * usual.rows * usual.columns / usual.multiprocessors;
    const double elements = static_cast<double>(shape.rows) * static_cast<double>(shape.columns) *
                            static_cast<double>(shape.batches);
    return multiprocessors > 0 && elements >= 2 * tile * multiprocessors;
}

std::vector<Cut> cuts_for(const OutputShape& shape, int multiprocessors, std::chrono::nanoseconds whole_time,
                          std::chrono::nanoseconds piece_time, const Tile& tile) {
    if (!fills_two_waves(shape, multiprocessors) || piece_time.count() <= 0) {
        return {};
    }
    const std::int64_t tiles = rounded_up(shape.rows, tile.rows) * rounded_up(shape.columns, tile.columns) *
                               shape.batches * tile.multiprocessors;
    const auto whole_waves = static_cast<double>(rounded_up(tiles, multiprocessors));
    const double ideal_waves = whole_waves * (std::chrono::duration<double>(piece_time) / whole_time);

    std::multimap<double, Cut> by_misfit;
    for (const Cut& finest :
         {Cut{Axis::batches, 1, shape.batches}, Cut{Axis::columns, tile.columns, shape.columns},
          Cut{Axis::rows, tile.rows, shape.rows}}) {
        const std::int64_t units = finest.pieces();
        const auto waves_of = [&](std::int64_t count) {
            return rounded_up(count * (tiles / units), multiprocessors);
        };
        for (std::int64_t count = rounded_up(units, most_pieces_of_a_product); count < units; ++count) {
            const auto waves = static_cast<double>(waves_of(count));
            const std::int64_t all_waves = units / count * waves_of(count) + waves_of(units % count);
            // Of the sizes with as many waves, the largest fills them best.
            if (waves >= 0.75 * ideal_waves && waves <= whole_waves * 2 / 3 &&
                waves_of(count + 1) > waves_of(count) &&
                static_cast<double>(all_waves) <= whole_waves * most_waves) {
                by_misfit.emplace(std::abs(std::log(waves / ideal_waves)),
                                  Cut{finest.axis, count * finest.size, finest.length});
            }
        }
    }
    constexpr std::size_t most_cuts = 6;
    std::vector<Cut> cuts;
    for (auto each = by_misfit.begin(); each != by_misfit.end() && cuts.size() < most_cuts; ++each) {
        cuts.push_back(each->second);
    }
    return cuts;
}

}  // namespace deft::predictor
