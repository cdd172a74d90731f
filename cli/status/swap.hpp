// What status and top say of processes with DEFT_SWAP.
#pragma once

#include <string>
#include <vector>

#include "cli/common/survey.hpp"

namespace deft::cli {

/// Whole sentences, safe for a terminal. None while all of its memory is resident and can move.
std::vector<std::string> swap_notes(const Process& process);

}  // namespace deft::cli
