// Finding libdeft.so and putting it in LD_PRELOAD. Both functions throw Failure.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace deft::cli {

inline constexpr std::string_view main_library = "libdeft.so";
inline constexpr std::string_view report_library = "libdeft-report.so";  ///< The same, with the recorder.

/// The libraries in an LD_PRELOAD value.
std::vector<std::string> preload_entries(std::string_view list);

std::filesystem::path own_executable();

/// Looks beside this program (a build folder), then in ../lib (an installation).
std::filesystem::path find_library(std::string_view library_name);

/// The LD_PRELOAD value `current` with exactly one Deft in it: `library`, unless a report is being made.
std::string with_preload(std::string_view current, const std::filesystem::path& library);

}  // namespace deft::cli
