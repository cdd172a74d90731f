#pragma once

#include <fmt/format.h>

#include <span>
#include <string>

namespace deft {

/// "GPU-" and the UUID that the driver gives as these bytes.
inline std::string uuid_text(std::span<const char, 16> bytes) {
    std::string text = "GPU";
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(bytes[i]));
    }
    return text;
}

}  // namespace deft
