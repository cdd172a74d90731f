// A job is a command with all its descendants.
#pragma once

#include <cstdint>
#include <string_view>

namespace deft {

/// `deft run` sets it to a label for its command, which all descendants inherit.
inline constexpr const char* job_variable = "DEFT_JOB_ID";

/// Two users may choose the same label.
std::uint64_t job_with_label(std::string_view label, std::uint32_t uid);

/// The same in all processes of one job.
///
/// `deft run` labels its command. Otherwise a job is a process group, which shells make for each command.
/// Launchers such as torchrun give each worker a group of its own, so it is that of the furthest ancestor
/// that runs the same program.
std::uint64_t own_job();

/// Differs between processes, also in different containers.
std::uint64_t own_process();

}  // namespace deft
