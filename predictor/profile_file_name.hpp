#pragma once

#include <string_view>

namespace deft::predictor {

/// Whether profile_path() gives this file name for `name` on some GPU model.
bool is_profile_of(std::string_view file_name, std::string_view name);

}  // namespace deft::predictor
