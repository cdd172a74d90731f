#include "interpose/parking/host_memory.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "support/file.hpp"

namespace deft::parking {
namespace {

constexpr std::uint64_t kibibyte = 1024;

/// What follows `start` on the first line that has it.
std::optional<std::string> line_after(const std::string& path, std::string_view start) {
    const std::string text = std::string(1, '\n').append(read_file_or_empty(path));
    const std::size_t found = text.find(start);
    if (found == std::string::npos) {
        return std::nullopt;
    }
    const std::size_t from = found + start.size();
    return text.substr(from, text.find('\n', from) - from);
}

std::optional<std::uint64_t> number_in(const std::string& path, std::string_view start = "\n") {
    const std::string line = line_after(path, start).value_or("");
    const std::size_t blanks = std::min(line.find_first_not_of(" \t"), line.size());
    std::uint64_t number = 0;
    const bool read =
        std::from_chars(line.data() + blanks, line.data() + line.size(), number).ec == std::errc();
    return read ? std::optional(number) : std::nullopt;
}

struct Hierarchy {
    std::string_view listed_as;
    const char* mount;
    const char* limit;
    const char* usage;
    std::string_view reclaimable;
};

std::uint64_t room_in(const Hierarchy& cgroups, const std::string& root) {
    std::uint64_t least = UINT64_MAX;
    // Up to the mount itself, which in a container is the container's group.
    for (std::string path = line_after(root + "/proc/self/cgroup", cgroups.listed_as).value_or("") + "/";
         !path.empty();) {
        path.resize(std::min(path.rfind('/'), path.size() - 1));
        const std::string group = std::string(root).append(cgroups.mount).append(path);
        if (const auto limit = number_in(group + cgroups.limit)) {
            std::uint64_t used = number_in(group + cgroups.usage).value_or(0);
            used -= std::min(used, number_in(group + "/memory.stat", cgroups.reclaimable).value_or(0));
            least = std::min(least, *limit - std::min(*limit, used));
        }
    }
    return least;
}

}  // namespace

std::uint64_t free_host_memory(const std::string& root) {
    return std::min({
        number_in(root + "/proc/meminfo", "\nMemAvailable:").value_or(0) * kibibyte,
        room_in({"\n0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "\ninactive_file "}, root),
        room_in({":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                 "\ntotal_inactive_file "},
                root),
    });
}

std::uint64_t resident_host_memory() noexcept {
    try {
        return number_in("/proc/self/status", "\nVmRSS:").value_or(0) * kibibyte;
    } catch (const std::exception&) {
        return 0;
    }
}

}  // namespace deft::parking
