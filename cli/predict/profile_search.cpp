#include "cli/predict/profile_search.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "cli/common/failure.hpp"
#include "predictor/profile_file_name.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;
using predictor::Profile;

struct Candidates {
    std::vector<Profile> usable;
    std::vector<std::string> problems;  ///< One for each file that cannot be used.
};

std::vector<std::string> files_of(const std::string& name, const std::string& dir) {
    std::error_code error;
    const fs::directory_iterator entries(dir, error);
    if (error && error != std::errc::no_such_file_or_directory) {
        throw std::runtime_error(fmt::format(
            "cannot list {}: {}; name the profiles' folder with --profile-dir", dir, error.message()));
    }
    std::vector<std::string> paths;
    for (const auto& entry : entries) {
        if (predictor::is_profile_of(entry.path().filename().native(), name)) {
            paths.push_back(entry.path());
        }
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

Candidates saved_under(const std::string& name, const std::string& dir) {
    Candidates found;
    for (const std::string& path : files_of(name, dir)) {
        try {
            auto profile = predictor::load_profile(path);
            if (!profile) {
                continue;
            }
            const fs::path proper = predictor::profile_path(dir, profile->name, profile->gpu_model);
            if (proper.filename() != fs::path(path).filename()) {
                throw std::runtime_error(fmt::format(
                    R"(cannot use the profile {}: it is for "{}" on "{}"; rename it to {} or delete it)",
                    path, profile->name, profile->gpu_model, proper.filename().native()));
            }
            found.usable.push_back(std::move(*profile));
        } catch (const std::runtime_error& error) {
            found.problems.emplace_back(error.what());
        }
    }
    return found;
}

Profile from_file(const std::string& target, const std::string& dir) {
    const bool is_path = target.find('/') != std::string::npos || lower_case(target).ends_with(".json");
    if (auto profile = is_path ? predictor::load_profile(target) : std::nullopt) {
        return std::move(*profile);
    }
    std::error_code missing;
    throw std::runtime_error(fmt::format(
        R"(there is no {}profile named "{}" {}; make one by serving some requests under: deft run --name NAME -- COMMAND{})",
        is_path ? "file or " : "", target,
        dir.empty() ? "(HOME is not set: give --profile-dir)" : fmt::format("in {}", dir),
        fs::is_regular_file(target, missing) ? fmt::format(". For the file, write ./{}", target) : ""));
}

std::string models_text(const std::vector<Profile>& profiles) {
    std::vector<std::string> models;
    models.reserve(profiles.size());
    for (const Profile& profile : profiles) {
        models.push_back(fmt::format("\"{}\"", profile.gpu_model));
    }
    return fmt::format("{}", fmt::join(models, ", "));
}

/// A whole name wins, so that "NVIDIA A10" can be had beside "NVIDIA A100".
std::vector<Profile> on_model(std::vector<Profile> profiles, const ProfileQuery& query) {
    const std::string wanted = lower_case(query.gpu_model);
    const auto is_exact = [&](const Profile& profile) { return lower_case(profile.gpu_model) == wanted; };
    const bool exact_only = query.whole_model || std::any_of(profiles.begin(), profiles.end(), is_exact);
    std::erase_if(profiles, [&](const Profile& profile) {
        return exact_only ? !is_exact(profile)
                          : lower_case(profile.gpu_model).find(wanted) == std::string::npos;
    });
    return profiles;
}

}  // namespace

Profile find_profile(const std::string& target, const ProfileQuery& query) {
    Candidates found = saved_under(target, query.dir);
    if (found.usable.empty() && found.problems.empty()) {
        found.usable.push_back(from_file(target, query.dir));
    }
    std::vector<Profile> matches = on_model(found.usable, query);
    if (matches.empty() && !found.problems.empty()) {
        throw std::runtime_error(fmt::format("{}", fmt::join(found.problems, ". ")));
    }
    for (const std::string& problem : found.problems) {
        complain("warning: " + problem);
    }
    if (matches.empty()) {
        throw std::runtime_error(fmt::format(
            R"("{}" has no profile for the GPU model "{}", only for {}; run it on that model first)", target,
            query.gpu_model, models_text(found.usable)));
    }
    if (matches.size() > 1) {
        throw std::runtime_error(
            fmt::format(R"("{}" has profiles for several GPU models: {}; choose one with --gpu-model)",
                        target, models_text(matches)));
    }
    return std::move(matches.front());
}

}  // namespace deft::cli
