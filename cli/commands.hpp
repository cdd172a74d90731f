// The subcommands. Each runs from its CLI11 callback and reports trouble by throwing Failure.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <string>
#include <vector>

namespace deft::cli {

// These two remove the command to be run from `arguments` (all that follow "deft"), so that the parser never
// reads it.
void add_run_command(CLI::App& app, std::vector<std::string>& arguments);
void add_report_command(CLI::App& app, std::vector<std::string>& arguments);

void add_compare_command(CLI::App& app);
void add_status_command(CLI::App& app);
void add_gpus_command(CLI::App& app);
void add_set_command(CLI::App& app);
void add_pause_commands(CLI::App& app);
void add_predict_command(CLI::App& app);
void add_top_command(CLI::App& app);
void add_metrics_command(CLI::App& app);
void add_usage_command(CLI::App& app);
void add_doctor_command(CLI::App& app);
void add_setup_command(CLI::App& app);

}  // namespace deft::cli
