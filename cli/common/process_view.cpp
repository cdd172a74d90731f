#include "cli/common/process_view.hpp"

#include <sys/stat.h>

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "config/values.hpp"

#include "support/file.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;

struct ProcEntry {
    std::uint64_t pid_namespace = 0;  ///< 0 if the kernel will not tell, as for another user's process.
    std::vector<std::uint32_t> pids;  ///< One for each namespace, from that of /proc down to its own.
    std::optional<std::uint32_t> uid;
};

ProcEntry read_entry(const fs::path& folder) {
    ProcEntry entry;
    struct stat link {};
    if (stat((folder / "ns/pid").c_str(), &link) == 0) {
        entry.pid_namespace = link.st_ino;
    }
    std::istringstream status(read_file_or_empty(folder / "status"));
    for (std::string line; std::getline(status, line);) {
        std::istringstream fields(line);
        std::string key;
        fields >> key;
        // NSpid comes after Pid and replaces it, on the kernels that have it.
        if (key == "Pid:" || key == "NSpid:") {
            entry.pids.assign(std::istream_iterator<std::uint32_t>(fields), {});
        } else if (std::uint32_t uid = 0; key == "Uid:" && fields >> uid) {
            entry.uid = uid;
        }
    }
    return entry;
}

}  // namespace

ProcessView::ProcessView(const fs::path& proc) {
    const ProcEntry self = read_entry(proc / "self");
    own_namespace_ = self.pid_namespace;
    std::error_code no_proc;
    for (const fs::directory_entry& folder : fs::directory_iterator(proc, no_proc)) {
        if (!parse_count(folder.path().filename().native())) {
            continue;
        }
        const ProcEntry entry = read_entry(folder.path());
        if (entry.pids.empty() || !entry.uid) {
            continue;  // It has just exited.
        }
        // A /proc mounted in the caller's namespace numbers processes as the caller does. One mounted
        // further up also lists processes that the caller has no number for.
        const bool own_proc = self.pids.size() == 1;
        const bool own_namespace =
            entry.pid_namespace == own_namespace_ || (own_proc && entry.pids.size() == 1);
        if (own_namespace) {
            by_namespace_and_pid_[{own_namespace_, entry.pids.back()}] = {entry.pids.back(), *entry.uid};
        } else if (own_proc) {
            by_namespace_and_pid_[{entry.pid_namespace, entry.pids.back()}] = {entry.pids.front(),
                                                                               *entry.uid};
        }
    }
}

Identity ProcessView::identify(std::uint32_t pid, std::uint64_t pid_namespace, std::uint32_t uid) const {
    Identity identity{.pid = std::nullopt, .uid = uid};
    if (pid_namespace == 0) {
        return identity;
    }
    if (const auto found = by_namespace_and_pid_.find({pid_namespace, pid});
        found != by_namespace_and_pid_.end()) {
        return found->second;
    }
    if (pid_namespace == own_namespace_) {
        identity.pid = pid;  // Hidden by hidepid, or started since the snapshot.
    }
    return identity;
}

std::optional<std::uint32_t> owner_of(std::uint32_t pid) {
    return read_entry(fs::path("/proc") / std::to_string(pid)).uid;
}

}  // namespace deft::cli
