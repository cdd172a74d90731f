// An administrator's ceilings: DEFT_MAX_PRIORITY=normal, or with .user.NAME or .group.NAME before the sign.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/config_file.hpp"
#include "config/options.hpp"

namespace deft {

bool is_ceiling(std::string_view name);

/// Stores those that concern this process's user. A line for the user wins over one for a group, and that
/// over one for all; of equals, the last. Wrong lines go to `errors`, whomever they concern.
void store_ceilings(const std::vector<ConfigLine>& lines, Ceilings& ceilings,
                    std::vector<std::string>& errors);

/// Adds a warning for each user or group that has a ceiling but does not exist. It looks each one up.
void warn_of_unknown_accounts(const std::vector<ConfigLine>& lines, std::vector<std::string>& warnings);

}  // namespace deft
