// The geometry of one matrix product, D = A B + C + bias, whichever function it came through.
#pragma once

#include <cstddef>
#include <cstdint>

#include "predictor/product_cuts.hpp"

namespace deft::cutting {

/// The bytes of a cuBLAS data type; 0 for one whose products are never cut.
std::size_t size_of_type(int type);

/// As the product sees it, that is after any transposition.
struct Matrix {
    std::uintptr_t address = 0;  ///< 0 if the product has no such matrix.
    int type = 0;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    bool by_rows = false;  ///< A line, whose elements lie side by side, is a row. Otherwise it is a column.
    std::int64_t leading = 0;  ///< Elements from one line to the next.
    std::int64_t stride = 0;   ///< Elements from one batch to the next.

    [[nodiscard]] std::int64_t lines() const { return by_rows ? rows : columns; }
    [[nodiscard]] std::int64_t line_length() const { return by_rows ? columns : rows; }
    [[nodiscard]] std::size_t bytes_of(std::int64_t elements) const {
        return static_cast<std::size_t>(elements) * size_of_type(type);
    }
    /// From its first element to its last.
    [[nodiscard]] std::size_t extent(std::int64_t batches) const {
        return bytes_of((batches - 1) * stride + (lines() - 1) * leading + line_length());
    }
    [[nodiscard]] void* pointer() const { return reinterpret_cast<void*>(address); }
};

struct Product {
    Matrix a;
    Matrix b;
    Matrix c;
    Matrix bias;  ///< One column.
    Matrix d;
    std::int64_t batches = 1;
    bool adds_c = false;  ///< Beta is not 0.
    std::uintptr_t workspace = 0;
    std::size_t workspace_bytes = 0;

    [[nodiscard]] predictor::OutputShape shape() const { return {d.rows, d.columns, batches}; }

    /// True only if the sizes agree, and the output overlaps nothing that is read. Such a product can be run
    /// again whole, with the same result, however far its pieces have come.
    [[nodiscard]] bool can_be_cut() const;

    [[nodiscard]] Product piece(const predictor::Cut& cut, std::int64_t index) const;
};

}  // namespace deft::cutting
