// Finding libdeft.so and putting it in LD_PRELOAD. Both functions throw Failure.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace deft::cli {

/// Looks beside `executable` (a build folder), then in ../lib (an installation).
std::filesystem::path find_library(const std::filesystem::path& executable);

/// The LD_PRELOAD value `current` with exactly one Deft in it: `library`.
std::string with_preload(std::string_view current, const std::filesystem::path& library);

}  // namespace deft::cli
