#include "interpose/memory/sizes.hpp"

#include <algorithm>
#include <limits>

namespace deft::memory {
namespace {

constexpr std::uint64_t largest = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint64_t page = 2U << 20U;
constexpr std::uint64_t alignment = 512;  // Of addresses and of pitches.
constexpr std::uint64_t tile_bytes = 64;  // The width and the height of an array's smallest tile.
constexpr std::uint64_t tile_rows = 8;

std::uint64_t plus(std::uint64_t a, std::uint64_t b) {
    return b > largest - a ? largest : a + b;
}

std::uint64_t times(std::uint64_t a, std::uint64_t b) {
    return a != 0 && b > largest / a ? largest : a * b;
}

std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
    return plus(value, (unit - value % unit) % unit);
}

}  // namespace

std::uint64_t footprint(std::uint64_t bytes) {
    return round_up(bytes, bytes > page / 2 ? page : alignment);
}

std::uint64_t pitched_footprint(std::uint64_t row_bytes, std::uint64_t rows) {
    return footprint(times(round_up(row_bytes, alignment), rows));
}

std::uint64_t array_footprint(ArrayShape shape) {
    std::uint64_t bytes = 0;
    for (unsigned level = 0; level < std::max(shape.levels, 1U); ++level) {
        const std::uint64_t row = round_up(times(shape.width, shape.element_bits), tile_bytes * 8) / 8;
        const std::uint64_t rows = shape.height == 0 ? 1 : round_up(shape.height, tile_rows);
        bytes = plus(bytes, times(times(row, rows), std::max<std::uint64_t>(shape.depth, 1)));
        if (shape.width <= 1 && shape.height <= 1 && (shape.layered || shape.depth <= 1)) {
            break;  // The driver ignores further levels too.
        }
        const auto halve = [](std::uint64_t& extent) { extent = extent > 1 ? extent / 2 : extent; };
        halve(shape.width);
        halve(shape.height);
        if (!shape.layered) {
            halve(shape.depth);
        }
    }
    return footprint(bytes);
}

std::uint64_t covered_bytes(Ranges ranges) {
    std::sort(ranges.begin(), ranges.end());
    std::uint64_t covered = 0;
    std::uint64_t reached = 0;
    for (const auto& [address, length] : ranges) {
        const std::uint64_t end = std::max(reached, plus(address, length));
        covered += end - std::max(reached, address);
        reached = end;
    }
    return covered;
}

}  // namespace deft::memory
