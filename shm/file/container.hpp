// Whether processes outside this container can reach the table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace deft::shm {

/// The inode of this process's PID namespace; 0 if /proc does not tell.
std::uint64_t own_pid_namespace();

struct Mount {
    std::string root;  ///< The part of the file system that is mounted; "/" for all of it.
    std::string point;
    std::string type;
    std::string source;
};

/// The mount that holds the canonical `path`, from the text of /proc/self/mountinfo.
std::optional<Mount> find_mount(std::string_view mountinfo, std::string_view path);

struct ContainerFacts {
    bool own_ipc_namespace = false;
    bool mount_made_for_it = false;  ///< The file system is no older than the container's first process.
};

/// Whether a container's mount belongs to it alone. A container cannot see who else has mounted a file
/// system, so this goes by how runtimes set them up, and says no when in doubt.
bool is_private(const Mount& mount, const ContainerFacts& facts);

/// True if this process runs in a container and `dir` is private to it.
bool private_to_container(const std::string& dir);

}  // namespace deft::shm
