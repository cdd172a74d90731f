// A file of NAME=value lines, as people and Windows editors write them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace deft {

/// `NAME=value`, or `NAME.scope=value`.
struct ConfigLine {
    std::string name;  ///< In capitals.
    std::string scope;
    std::string value;
    // For messages, and safe to show.
    std::string place;   ///< The file and the line's number.
    std::string source;  ///< The place, name and scope.
};

enum class Presence : std::uint8_t { optional, required };

/// Adds to `errors` each line that it leaves out, or why it read none.
std::vector<ConfigLine> read_config(const std::string& path, Presence presence,
                                    std::vector<std::string>& errors);

}  // namespace deft
