// The checks of deft doctor. None creates the table, or joins one.
#pragma once

#include <vector>

#include "cli/common/monitor/usage.hpp"
#include "cli/doctor/finding.hpp"
#include "config/options.hpp"

namespace deft::cli::doctor {

using Findings = std::vector<Finding>;

// settings.cpp
std::vector<Setting> trace_settings(const Options& options, bool dir_from_flag);
void check_settings(const LoadedOptions& loaded, Findings& findings);

// installation.cpp
void check_preload(Findings& findings);
void check_report_tools(Findings& findings);

// table.cpp
/// The folder itself or, until it exists, the one in which it would be made.
std::filesystem::path existing_part(const std::filesystem::path& dir);
void check_table(const std::filesystem::path& given, Findings& findings);
void check_containers(const Usage& usage, Findings& findings);

// gpu.cpp
void check_driver_and_gates(const Options& options, Findings& findings);
void check_neighbours(const Usage& usage, Findings& findings);

}  // namespace deft::cli::doctor
