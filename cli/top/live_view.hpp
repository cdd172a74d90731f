#pragma once

#include <chrono>

#include "cli/common/monitor/monitor.hpp"
#include "cli/top/process_table.hpp"
#include "config/options.hpp"

namespace deft::cli::top {

/// A share over one second is then within about 2 points.
inline constexpr std::chrono::milliseconds sample_pause{2};

/// Shows a new reading at each `interval`, until the user quits.
void run_live_view(Monitor& monitor, std::chrono::nanoseconds interval, Order order,
                   const Ceilings& ceilings);

}  // namespace deft::cli::top
