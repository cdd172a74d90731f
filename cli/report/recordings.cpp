#include "cli/report/recordings.hpp"

#include <cstdlib>
#include <cstring>
#include <memory>

#include "cli/common/failure.hpp"
#include "support/device.hpp"
#include "support/file.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;
using report::Recording;

std::unique_ptr<Recording> read_recording(const fs::path& path) {
    const std::string bytes = read_file(path, (sizeof(Recording) / mebibyte + 1) * mebibyte).value_or("");
    auto recording = std::make_unique<Recording>();
    bytes.copy(reinterpret_cast<char*>(recording.get()), sizeof(Recording));
    if (bytes.size() != sizeof(Recording) || recording->magic != Recording::expected_magic ||
        recording->version != Recording::expected_version) {
        throw std::runtime_error("it is unfinished, or from another release of libdeft-report.so");
    }
    return recording;
}

}  // namespace

RecordingFolder::RecordingFolder() {
    const char* const chosen = std::getenv("TMPDIR");
    const fs::path parent = fs::absolute(chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
    std::string name = parent / "deft-report-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        throw Failure(ExitCode::failure, fmt::format("cannot make a folder in {}: {}; set TMPDIR to another",
                                                     parent.native(), std::strerror(errno)));
    }
    path_ = name;
}

RecordingFolder::~RecordingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

report::Breakdown RecordingFolder::read(double wall_seconds) const {
    report::Breakdown breakdown;
    breakdown.wall_seconds = wall_seconds;
    std::error_code removed;
    for (const fs::directory_entry& file : fs::directory_iterator(path_, removed)) {
        try {
            breakdown.add(*read_recording(file.path()));
        } catch (const std::runtime_error& error) {
            complain(fmt::format("warning: the recording of PID {} is left out: {}",
                                 file.path().stem().native(), error.what()));
        }
    }
    return breakdown;
}

}  // namespace deft::cli
