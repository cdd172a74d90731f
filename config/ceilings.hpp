// An administrator's ceilings, such as DEFT_MAX_PRIORITY=normal.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/config_file.hpp"
#include "config/options.hpp"

namespace deft {

bool is_ceiling(std::string_view name);

/// For a line that names one. Returns a message for a wrong value, which changes nothing.
std::optional<std::string> store_ceiling(const ConfigLine& line, Ceilings& ceilings);

}  // namespace deft
