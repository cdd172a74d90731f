// Functions that a program is linked to, and that would reach a parked driver past Deft.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace deft::parking {

/// Names one: NVML's, one that Deft's headers lack, or one bound with RTLD_DEEPBIND. Takes the loader's lock.
std::optional<std::string> import_past_door();

/// Grows whenever a library is loaded.
std::uint64_t objects_loaded();

}  // namespace deft::parking
