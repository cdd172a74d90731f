// All that deft top shows of one reading.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/top/device_panel.hpp"
#include "cli/top/process_table.hpp"

namespace deft::cli::top {

struct PageLine {
    Line line;
    /// The same in each reading for one device or process. Empty for a line that cannot be selected.
    std::string identity{};
    const ProcessUse* process = nullptr;  ///< Points into the reading.
};

using Histories = std::map<std::string, History>;  ///< By UUID.

void sort_processes(Usage& usage, Order order);

/// Its lines may be wider than the canvas.
std::vector<PageLine> make_page(const Usage& usage, const Histories& histories, Order order, Canvas canvas,
                                bool compact);

std::string usage_json(const Usage& usage);

}  // namespace deft::cli::top
