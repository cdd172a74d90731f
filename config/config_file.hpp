// A file of NAME=value lines, as people and Windows editors write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/options.hpp"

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

struct ConfigFile {
    std::vector<ConfigLine> lines;
    std::vector<std::string> errors;  ///< One for each line that is left out, or why none was read.
    bool readable = true;
};

ConfigFile read_config(const std::string& path, Presence presence);

/// Like apply_option(), for a line that names an option. It also refuses a value that only a shell would
/// understand, which a name or a path would otherwise take literally.
std::optional<std::string> apply_default(const ConfigLine& line, Options& options);

}  // namespace deft
