// A named process's saved profile: versioned JSON, one file for each name and GPU model.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "predictor/kernel_profile.hpp"
#include "predictor/workload.hpp"
#include "support/quantities.hpp"

namespace deft::predictor {

inline constexpr int profile_version = 1;

struct Profile {
    std::string name;
    std::string gpu_model;  ///< As the driver names it: "NVIDIA H100 80GB HBM3".

    // How the process last ran, as defaults for `deft predict`.
    int priority = 50;
    PointKind kind = PointKind::gate;
    Deadline slo;

    PointCosts costs;
    Traffic traffic;
    Workload workload;
    std::vector<std::pair<WorkKey, std::chrono::nanoseconds>> kernels;

    bool operator==(const Profile&) const = default;
};

/// Distinct for distinct names and models, and always a plain file directly in `dir`.
std::string profile_path(const std::string& dir, std::string_view name, std::string_view gpu_model);

// These throw std::runtime_error with a message that names the file, the cause and the fix.

/// Empty if there is no such file. Every value that it returns is within the range the model can take.
std::optional<Profile> load_profile(const std::string& path);

/// As load_profile(), but also refuses the profile of another name or GPU model.
std::optional<Profile> load_own_profile(const std::string& path, std::string_view name,
                                        std::string_view gpu_model);

/// Creates the folder if need be, and replaces the file in one step.
void save_profile(const std::string& path, const Profile& profile);

}  // namespace deft::predictor
