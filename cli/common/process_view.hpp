#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "shm/table/inspect.hpp"

namespace deft::cli {

/// A member as the caller sees it.
struct Identity {
    std::optional<std::uint32_t> pid;  ///< Empty if the caller cannot see into the member's PID namespace.
    std::uint32_t uid = 0;             ///< From the kernel where visible; otherwise the member's own word.
};

/// A snapshot of /proc that translates the PIDs which members report from inside their containers.
class ProcessView {
public:
    explicit ProcessView(const std::filesystem::path& proc = "/proc");

    /// `Reporter` has the `pid`, `pid_namespace` and `uid` that a process gave for itself.
    template <typename Reporter>
    Identity identify(const Reporter& process) const {
        return identify(process.pid, process.pid_namespace, process.uid);
    }

private:
    Identity identify(std::uint32_t pid, std::uint64_t pid_namespace, std::uint32_t uid) const;

    std::uint64_t own_namespace_ = 0;
    std::map<std::pair<std::uint64_t, std::uint32_t>, Identity> by_namespace_and_pid_;
};

/// The user of a process that the caller's /proc lists.
std::optional<std::uint32_t> owner_of(std::uint32_t pid);

}  // namespace deft::cli
