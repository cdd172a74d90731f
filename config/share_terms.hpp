// Which account a process shares the GPU in, and by what weights.
#pragma once

#include <vector>

#include "config/options.hpp"
#include "config/own_lines.hpp"

namespace deft {

/// Whether the line gives a weight to an account of that kind, and not a default to each of its processes.
bool weighs_account(const OwnLine& own, AccountKind kind);

/// Chooses the account and its weight by the administrator's lines and `options.share_by`.
void choose_account(const std::vector<OwnLine>& lines, Options& options);

/// Adds the process's own weight, once that is known.
void add_own_weight(Options& options);

}  // namespace deft
