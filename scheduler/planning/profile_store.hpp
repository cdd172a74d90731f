#pragma once

#include <string>

#include "config/options.hpp"
#include "predictor/profile_file.hpp"

namespace deft::scheduler {

/// The file of a named process's profile. After any trouble it warns once and leaves the file alone.
class ProfileStore {
public:
    ProfileStore(const Options& options, std::string gpu_model);

    [[nodiscard]] bool enabled() const { return !path_.empty(); }

    /// The saved profile, or an empty one for this name and model.
    predictor::Profile load();
    void save(const predictor::Profile& profile);

private:
    std::string name_;
    std::string gpu_model_;
    std::string path_;
};

}  // namespace deft::scheduler
