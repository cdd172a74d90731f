#pragma once

#include <string>

#include "predictor/profile_file.hpp"

namespace deft::cli {

struct ProfileQuery {
    std::string dir;           ///< Empty if there is no home folder.
    std::string gpu_model;     ///< A part of the model's name, in any letter case; empty for any model.
    bool whole_model = false;  ///< A part will not do.
};

/// The profile saved under the name `target`; failing that, the file `target` if it has a slash or ends in
/// .json. Throws std::runtime_error unless that is exactly one profile.
predictor::Profile find_profile(const std::string& target, const ProfileQuery& query);

}  // namespace deft::cli
