#include "cli/common/preload.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "cli/common/failure.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view separators = " :";

/// The loader has no quoting: it splits at separators and expands these tokens wherever they appear.
bool survives_loader(std::string_view path) {
    for (const std::string_view token : {"$ORIGIN", "$LIB", "$PLATFORM", "${"}) {
        if (path.find(token) != std::string_view::npos) {
            return false;
        }
    }
    return path.find_first_of(separators) == std::string_view::npos;
}

bool records(const std::string& entry) {
    return fs::path(entry).filename() == report_library;
}

bool must_be_first(const std::string& entry) {
    const std::string name = fs::path(entry).filename();
    return name.starts_with("libasan.") || name.starts_with("libclang_rt.asan");
}

}  // namespace

std::vector<std::string> preload_entries(std::string_view list) {
    std::vector<std::string> entries;
    while (!list.empty()) {
        const std::size_t end = std::min(list.find_first_of(separators), list.size());
        if (end > 0) {
            entries.emplace_back(list.substr(0, end));
        }
        list.remove_prefix(std::min(end + 1, list.size()));
    }
    return entries;
}

fs::path own_executable() {
    return fs::read_symlink("/proc/self/exe");
}

fs::path find_library(std::string_view library_name) {
    const fs::path executable = own_executable();
    const fs::path beside = executable.parent_path() / library_name;
    const fs::path installed = executable.parent_path().parent_path() / "lib" / library_name;
    for (const fs::path& candidate : {beside, installed}) {
        if (access(candidate.c_str(), R_OK) == 0) {
            return candidate;
        }
    }
    throw Failure(ExitCode::failure, fmt::format("cannot read {} or {}; keep {} beside the deft command",
                                                 beside.native(), installed.native(), library_name));
}

std::string with_preload(std::string_view current, const fs::path& library) {
    if (!survives_loader(library.native())) {
        throw Failure(ExitCode::failure,
                      fmt::format("LD_PRELOAD cannot hold the path \"{}\"; move deft and {} to a folder "
                                  "whose path has no space, colon or $",
                                  library.native(), library.filename().native()));
    }
    const auto is_deft = [&](const std::string& entry) {
        std::error_code missing;
        return fs::path(entry).filename() == main_library || records(entry) ||
               fs::equivalent(entry, library, missing);
    };
    std::vector<std::string> entries = preload_entries(current);
    const auto recorder = std::find_if(entries.begin(), entries.end(), records);
    const std::string chosen = recorder != entries.end() && !records(library) ? *recorder : library.native();
    // A place that the user chose is kept. Otherwise Deft goes early, where no other dlsym hook can hide it.
    auto place = std::find_if(entries.begin(), entries.end(), is_deft);
    if (place == entries.end()) {
        place = std::find_if_not(entries.begin(), entries.end(), must_be_first);
    }
    const auto index = place - entries.begin();
    std::erase_if(entries, is_deft);
    entries.insert(entries.begin() + index, chosen);
    return fmt::format("{}", fmt::join(entries, ":"));
}

}  // namespace deft::cli
