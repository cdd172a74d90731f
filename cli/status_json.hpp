#pragma once

#include "cli/json_output.hpp"
#include "cli/survey.hpp"

namespace deft::cli {

/// One process of `deft status --json`.
Json process_json(const Process& process);

}  // namespace deft::cli
