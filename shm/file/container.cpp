#include "shm/file/container.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "support/file.hpp"
#include "support/text.hpp"

namespace deft::shm {
namespace {

// The kernel gives its first namespaces these fixed inodes.
constexpr std::uint64_t host_ipc_namespace = 0xEFFFFFFF;
constexpr std::uint64_t host_pid_namespace = 0xEFFFFFFC;

std::uint64_t inode_of(const char* path) {
    struct stat info {};
    return ::stat(path, &info) == 0 ? info.st_ino : 0;
}

/// mountinfo writes a space, a tab, a newline and a backslash as three octal digits.
std::string unescape(std::string_view field) {
    std::string text;
    for (std::size_t i = 0; i < field.size(); ++i) {
        if (field[i] == '\\' && i + 3 < field.size()) {
            text += static_cast<char>(std::strtol(std::string(field.substr(i + 1, 3)).c_str(), nullptr, 8));
            i += 3;
        } else {
            text += field[i];
        }
    }
    return text;
}

bool contains(std::string_view folder, std::string_view path) {
    return folder == "/" || (path.starts_with(folder) && (path == folder || path[folder.size()] == '/'));
}

double seconds_on(clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

bool born_after_first_process(const std::string& path) {
    constexpr std::size_t start_time_field = 19;  // Counted from the field after the command's name.
    const std::string line = read_file_or_empty("/proc/1/stat");
    const std::size_t name_end = line.rfind(") ");
    struct statx info {};
    if (name_end == std::string::npos || ::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &info) != 0 ||
        (info.stx_mask & STATX_BTIME) == 0) {
        return false;
    }
    const auto fields = split(std::string_view(line).substr(name_end + 2), ' ');
    if (fields.size() <= start_time_field) {
        return false;
    }
    const double ticks =
        static_cast<double>(std::strtoll(std::string(fields[start_time_field]).c_str(), nullptr, 10));
    const double started = seconds_on(CLOCK_REALTIME) - seconds_on(CLOCK_BOOTTIME) +
                           ticks / static_cast<double>(::sysconf(_SC_CLK_TCK));
    constexpr double tick_error = 0.02;  // Both times are rounded to a clock tick.
    return static_cast<double>(info.stx_btime.tv_sec) + info.stx_btime.tv_nsec * 1e-9 > started - tick_error;
}

}  // namespace

std::uint64_t own_pid_namespace() {
    return inode_of("/proc/self/ns/pid");
}

std::optional<Mount> find_mount(std::string_view mountinfo, std::string_view path) {
    std::optional<Mount> found;
    for (const std::string_view line : split(mountinfo, '\n')) {
        // ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS
        const auto fields = split(line, ' ');
        const auto dash = std::find(fields.begin(), fields.end(), "-");
        if (dash - fields.begin() < 6 || fields.end() - dash < 3) {
            continue;
        }
        Mount mount{unescape(fields[3]), unescape(fields[4]), unescape(dash[1]), unescape(dash[2])};
        // Of two mounts on one point, the later hides the earlier.
        if (contains(mount.point, path) && (!found || mount.point.size() >= found->point.size())) {
            found = std::move(mount);
        }
    }
    return found;
}

bool is_private(const Mount& mount, const ContainerFacts& facts) {
    if (mount.root != "/") {
        return false;  // A folder bound in from outside.
    }
    const bool image = mount.point == "/" && mount.type.find("overlay") != std::string::npos;
    const bool runtime_shm = mount.source == "shm" && facts.own_ipc_namespace;
    return image || runtime_shm || (mount.type == "tmpfs" && facts.mount_made_for_it);
}

bool private_to_container(const std::string& dir) {
    const std::uint64_t pid_namespace = own_pid_namespace();
    const bool in_container = (pid_namespace != 0 && pid_namespace != host_pid_namespace) ||
                              inode_of("/.dockerenv") != 0 || inode_of("/run/.containerenv") != 0;
    std::array<char, PATH_MAX> path{};
    if (!in_container || ::realpath(dir.c_str(), path.data()) == nullptr) {
        return false;
    }
    const auto mount = find_mount(read_file_or_empty("/proc/self/mountinfo"), path.data());
    return mount && is_private(*mount, {inode_of("/proc/self/ns/ipc") != host_ipc_namespace,
                                        pid_namespace != host_pid_namespace &&
                                            born_after_first_process(mount->point)});
}

}  // namespace deft::shm
