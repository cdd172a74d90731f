// The columns of deft top, and which of them fit.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cli/common/monitor/usage.hpp"
#include "cli/top/line.hpp"

namespace deft::cli::top {

struct Order {
    std::size_t column = 3;  ///< The priority.
    bool reversed = false;   ///< Otherwise texts and PIDs rise, and amounts fall.
};

/// As --sort takes them, in the order of the table.
std::vector<std::string_view> column_names();

/// The unknown come last either way.
void sort_processes(std::vector<ProcessUse>& processes, Order order);

/// The same columns for all devices. On a narrow canvas it drops the least telling, but not the sorted one.
class ProcessTable {
public:
    ProcessTable(std::span<const DeviceUse> devices, Order order, Canvas canvas);

    [[nodiscard]] Line titles() const;
    [[nodiscard]] Line row(const ProcessUse& process) const;

private:
    [[nodiscard]] std::string padded(std::size_t column, std::string text) const;

    Order order_;
    Canvas canvas_;
    std::vector<std::size_t> widths_;  ///< 0 for a column that is left out.
};

}  // namespace deft::cli::top
