#include "predictor/product_cuts.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace deft::predictor {
namespace {

// The usual tile of a large product is 128 by 256, either way round. So a square of this edge is two tiles.
constexpr std::int64_t square_edge = 256;
constexpr std::int64_t tiles_in_a_square = 2;

constexpr std::int64_t most_pieces_of_a_product = 64;
constexpr double most_waves = 1.03;  // Against the whole.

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
        if (rival.traffic.rate_hz > 0) {
            harmless = std::min(harmless, harmless_wait(rival.traffic));
        }
    }
    if (harmless == nanoseconds::max() || spacing.kernels > 1) {
        return nanoseconds(0);
    }
    nanoseconds time = shortest_piece;
    while (2 * time <= std::max<nanoseconds>(spacing.time, harmless)) {
        time *= 2;
    }
    return time;
}

bool fills_two_waves(const OutputShape& shape, int multiprocessors) {
    constexpr double tile = 1.0 * square_edge * square_edge / tiles_in_a_square;
    const double elements = static_cast<double>(shape.rows) * static_cast<double>(shape.columns) *
                            static_cast<double>(shape.batches);
    return multiprocessors > 0 && elements >= 2 * tile * multiprocessors;
}

std::vector<Cut> cuts_for(const OutputShape& shape, int multiprocessors, std::chrono::nanoseconds whole_time,
                          std::chrono::nanoseconds piece_time) {
    if (!fills_two_waves(shape, multiprocessors) || piece_time.count() <= 0) {
        return {};
    }
    const std::int64_t tiles = rounded_up(shape.rows, square_edge) * rounded_up(shape.columns, square_edge) *
                               shape.batches * tiles_in_a_square;
    const auto whole_waves = static_cast<double>(rounded_up(tiles, multiprocessors));
    const double ideal_waves = whole_waves * (std::chrono::duration<double>(piece_time) / whole_time);

    std::multimap<double, Cut> by_misfit;
    for (const Cut& finest :
         {Cut{Axis::batches, 1, shape.batches}, Cut{Axis::columns, square_edge, shape.columns},
          Cut{Axis::rows, square_edge, shape.rows}}) {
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
