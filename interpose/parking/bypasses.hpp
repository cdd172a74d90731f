// Functions that a program is linked to, and whose calls would reach a parked driver without waking it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace deft::parking {

enum class Nvml : std::uint8_t { bypasses, is_harmless };

/// Names one: NVML's, one that Deft's headers lack, or one bound with RTLD_DEEPBIND. Takes the loader's lock.
std::optional<std::string> import_that_bypasses_deft(Nvml nvml);

}  // namespace deft::parking
