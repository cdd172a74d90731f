// The lines of the file of defaults that concern this process.
#pragma once

#include <string>
#include <vector>

#include "config/config_file.hpp"
#include "config/scope.hpp"

namespace deft {

struct OwnLine {
    const ConfigLine* line;
    Audience audience;  ///< Of those that the line names, one that this process belongs to.
};

/// Those that set an option or a ceiling, in the order in which to store them: from the least specific
/// audience to the most, and then as in the file.
std::vector<OwnLine> own_lines(const std::vector<ConfigLine>& lines, OwnAccounts& own);

/// Adds a warning for each user or group that has a line but does not exist. It looks each one up.
void warn_of_unknown_accounts(const std::vector<ConfigLine>& lines, std::vector<std::string>& warnings);

}  // namespace deft
