#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace deft::cli {

struct Column {
    std::string_view title;
    bool numeric;  ///< Aligned to the right.
};

/// One cell for each column.
using Row = std::vector<std::string>;

/// In terminal cells.
std::size_t display_width(const std::string& text);

/// Indented and aligned, with the titles first.
std::string table_text(std::span<const Column> columns, std::vector<Row> rows);

}  // namespace deft::cli
