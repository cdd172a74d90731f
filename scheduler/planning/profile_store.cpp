#include "scheduler/planning/profile_store.hpp"

#include <stdexcept>
#include <utility>

namespace deft::scheduler {

ProfileStore::ProfileStore(const Options& options, std::string gpu_model)
    : name_(options.name), gpu_model_(std::move(gpu_model)) {
    if (!name_.empty() && !options.profile_dir.empty()) {
        path_ = predictor::profile_path(options.profile_dir, name_, gpu_model_);
    }
}

predictor::Profile ProfileStore::load() {
    try {
        if (auto saved = enabled() ? predictor::load_own_profile(path_, name_, gpu_model_) : std::nullopt) {
            log(LogLevel::info, "starting from the profile {}", path_);
            return std::move(*saved);
        }
    } catch (const std::runtime_error& error) {
        log(LogLevel::warn, "learning afresh, and saving no profile: {}", error.what());
        path_.clear();
    }
    predictor::Profile empty;
    empty.name = name_;
    empty.gpu_model = gpu_model_;
    return empty;
}

void ProfileStore::save(const predictor::Profile& profile) {
    try {
        predictor::save_profile(path_, profile);
    } catch (const std::runtime_error& error) {
        log(LogLevel::warn, "saving no profile: {}", error.what());
        path_.clear();
    }
}

}  // namespace deft::scheduler
