#include "cli/common/text_table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace deft::cli {

// Found from how much padding fmt adds.
std::size_t display_width(const std::string& text) {
    const std::size_t padding = fmt::formatted_size("{:<{}}", text, text.size()) - text.size();
    return text.size() - padding;
}

std::string table_text(std::span<const Column> columns, std::vector<Row> rows) {
    Row& titles = *rows.emplace(rows.begin());
    for (const Column& column : columns) {
        titles.emplace_back(column.title);
    }
    std::vector<std::size_t> widths(columns.size());
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            widths[i] = std::max(widths[i], display_width(row[i]));
        }
    }
    std::string text;
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            text += columns[i].numeric ? fmt::format("  {:>{}}", row[i], widths[i])
                                       : fmt::format("  {:<{}}", row[i], widths[i]);
        }
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

}  // namespace deft::cli
