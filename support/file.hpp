// Whole files, read and written so that nothing at the path can block or kill the process.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace deft {

class SystemFault : public std::runtime_error {
public:
    explicit SystemFault(int error = errno) : std::runtime_error(std::strerror(error)) {}
};

/// Empty if there is no such file. Throws SystemFault, or std::runtime_error if it is no regular file or has
/// over `most_bytes`, a whole number of MiB. Messages give the cause alone.
std::optional<std::string> read_file(const std::string& path, std::size_t most_bytes);

/// In one step, and with any missing folders. Throws like read_file().
void replace_file(const std::string& path, std::string_view text, std::size_t most_bytes);

}  // namespace deft
