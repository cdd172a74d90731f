// A profile as JSON text. The writer keeps to the limits that the reader enforces, so that a process never
// saves a file which its next run refuses.
#pragma once

#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include "predictor/profile_file.hpp"

namespace deft::predictor::file_format {

inline constexpr std::string_view tag = "deft-profile";

inline constexpr std::size_t most_bytes = std::size_t{64} * 1024 * 1024;
inline constexpr std::size_t most_rows = 100'000;  ///< Of launches, of names and of kernels.

// The model adds up two times and a point for each row, and stretches them at most 100 times: 2e18 ns.
inline constexpr std::chrono::nanoseconds longest_launch = std::chrono::seconds(100);
inline constexpr std::chrono::nanoseconds longest_point = std::chrono::seconds(1);
inline constexpr std::chrono::nanoseconds longest_request = std::chrono::hours(24);
inline constexpr double highest_rate_hz = 1e6;

// The bits of a launch's flags.
inline constexpr unsigned after_wait_flag = 1;
inline constexpr unsigned graph_flag = 2;
inline constexpr unsigned graph_node_flag = 4;

/// The one fault whose fix is not simply to delete the file.
class NewerVersion : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Throws std::runtime_error with the cause alone.
Profile read(std::string_view text);

std::string write(const Profile& profile);

}  // namespace deft::predictor::file_format
