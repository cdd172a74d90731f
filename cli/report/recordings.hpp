#pragma once

#include <filesystem>

#include "report/breakdown.hpp"

namespace deft::cli {

/// A private temporary folder, which is removed with all that is in it.
class RecordingFolder {
public:
    /// Throws Failure.
    RecordingFolder();
    ~RecordingFolder();
    RecordingFolder(const RecordingFolder&) = delete;
    RecordingFolder& operator=(const RecordingFolder&) = delete;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    /// Warns of each file that it leaves out.
    [[nodiscard]] report::Breakdown read(double wall_seconds) const;

private:
    std::filesystem::path path_;
};

}  // namespace deft::cli
