// What OpenCL calls cost a program, and why. Times here are in seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/recording.hpp"

namespace deft::report {

/// One process on one device.
struct OpenclUse {
    std::uint32_t pid = 0;
    std::string process;
    std::int64_t number = 0;
    std::string uuid;
    std::string device_name;
    std::uint64_t enqueues = 0;
    std::uint64_t launches = 0;
    std::uint64_t moves = 0;
    double seconds = 0;
    double longest_seconds = 0;
    std::optional<double> launch_seconds;  ///< The median call. Empty if there were too few.
};

struct OpenclCauseText {
    std::string_view key;  ///< In JSON.
    std::string_view title;
    std::string_view counted;
    std::string_view advice;
};

struct OpenclFinding {
    std::uint32_t pid = 0;
    const OpenclCauseText* cause = nullptr;
    std::uint64_t count = 0;
    double seconds = 0;
    double working_seconds = 0;  ///< From the process's first enqueue to its last enqueue or wait.
};

/// The causes that matter in one process.
std::vector<OpenclFinding> find_opencl_causes(const Recording& recording);

}  // namespace deft::report
