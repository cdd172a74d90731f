// The lines above a device's processes: what it is, and its meters with their history.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "cli/common/monitor/usage.hpp"
#include "cli/top/line.hpp"

namespace deft::cli::top {

/// Compute, memory and memory copies, each from 0 to 1.
using Levels = std::array<std::optional<double>, 3>;
using History = std::deque<Levels>;  ///< The oldest first.

void remember(const DeviceUse& use, History& history);

Line device_heading(const DeviceUse& use, Canvas canvas);

/// A line for each meter or, if `compact`, one for all.
std::vector<Line> device_meters(const DeviceUse& use, const History& history, Canvas canvas, bool compact);

}  // namespace deft::cli::top
