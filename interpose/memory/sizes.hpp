// How much device memory a request takes. A size too large for 64 bits gives the largest one.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace deft::memory {

/// The driver gives whole pages of 2 MiB to a request of over 1 MiB, and packs smaller ones together.
std::uint64_t footprint(std::uint64_t bytes);

std::uint64_t pitched_footprint(std::uint64_t row_bytes, std::uint64_t rows);

struct ArrayShape {
    std::uint64_t element_bits = 0;
    std::uint64_t width = 0;
    std::uint64_t height = 0;  ///< This and the depth are 0 in an array without that dimension.
    std::uint64_t depth = 0;
    bool layered = false;  ///< The depth counts layers or faces, which every level has in full.
    unsigned levels = 1;
};

/// An estimate, since the layout is the driver's secret.
std::uint64_t array_footprint(ArrayShape shape);

/// Each has its address and its length.
using Ranges = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

/// The bytes that lie in any of the ranges.
std::uint64_t covered_bytes(Ranges ranges);

}  // namespace deft::memory
