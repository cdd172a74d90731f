#pragma once

#include <filesystem>
#include <string>

namespace deft::cli::metrics {

/// Each is empty if unknown.
struct Pod {
    std::string name;
    std::string name_space;
};

/// `process` is a folder of /proc. It takes the right to read that process's environment.
Pod pod_of(const std::filesystem::path& process);

}  // namespace deft::cli::metrics
