#pragma once

#include <string>

#include "config/options.hpp"

namespace deft::cli {

/// If the options ask for it, reserves devices for `program` and its children, and puts the choice into the
/// environment. Inside another such command it shares that one's, unless `anew`. Throws Failure.
void reserve_for_command(const Options& options, const std::string& program, bool anew);

}  // namespace deft::cli
