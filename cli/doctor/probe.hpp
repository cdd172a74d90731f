// What could crash or hang runs in a child: `deft doctor --probe NAME ARGUMENT`.
#pragma once

#include <string>

#include "cli/doctor/finding.hpp"

namespace deft::cli::doctor {

/// Starts the child, and gives its finding. `fix` is for a child that gives none.
Finding ask_probe(std::string_view name, const std::string& argument, std::string_view fix);

/// The child's side. Throws Failure for an unknown name.
[[noreturn]] void run_probe(const std::string& name, const std::string& argument);

// driver_probes.cpp
Finding probe_driver();
Finding probe_gates(const std::string& dir);

}  // namespace deft::cli::doctor
