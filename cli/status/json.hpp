#pragma once

#include "cli/common/json_output.hpp"
#include "cli/common/survey.hpp"

namespace deft::cli {

/// One process of `deft status --json`.
Json process_json(const Process& process);

/// One of its accounts.
Json account_json(const AccountShare& share);

}  // namespace deft::cli
