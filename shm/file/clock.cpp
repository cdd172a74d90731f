#include "shm/file/clock.hpp"

#include <cstdlib>
#include <string_view>

#include "support/file.hpp"

namespace deft::shm {
namespace {

std::chrono::nanoseconds read_namespace_offset() {
    constexpr std::string_view label = "monotonic";  // Followed by seconds and nanoseconds.
    const std::string offsets = read_file_or_empty("/proc/self/timens_offsets");
    if (!offsets.starts_with(label)) {
        return {};
    }
    char* rest = nullptr;
    const std::chrono::seconds seconds(std::strtol(offsets.c_str() + label.size(), &rest, 10));
    return seconds + std::chrono::nanoseconds(std::strtol(rest, nullptr, 10));
}

}  // namespace

std::chrono::nanoseconds now() {
    static const std::chrono::nanoseconds offset = read_namespace_offset();
    return std::chrono::steady_clock::now().time_since_epoch() - offset;
}

}  // namespace deft::shm
