#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "cli/doctor/checks.hpp"
#include "shm/file/container.hpp"
#include "shm/reservations/ledger.hpp"
#include "shm/table/table_file.hpp"

namespace deft::cli::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* use_tmpfs = "set DEFT_DIR to a writable folder on tmpfs, such as /dev/shm/deft";

/// Throws std::runtime_error.
void check_folder(const fs::path& dir, Findings& findings) {
    const fs::path folder = existing_part(dir);
    if (folder != dir && folder != dir.parent_path()) {
        throw std::runtime_error(
            fmt::format("{} does not exist; make it, or {}", dir.parent_path().native(), use_tmpfs));
    }
    if (!fs::is_directory(folder)) {
        throw std::runtime_error(fmt::format("{} is not a folder", folder.native()));
    }
    struct statfs system {};
    if (access(folder.c_str(), W_OK | X_OK) != 0 || statfs(folder.c_str(), &system) != 0) {
        throw std::runtime_error(fmt::format("cannot write in {}: {}; give this user access to it, or {}",
                                             folder.native(), std::strerror(errno), use_tmpfs));
    }
    if (system.f_blocks != 0 &&
        system.f_bavail * static_cast<std::uint64_t>(system.f_bsize) < sizeof(shm::Table)) {
        throw std::runtime_error(
            fmt::format("{} has no room for a table; free 2 MiB there for each GPU", folder.native()));
    }
    if (system.f_type != TMPFS_MAGIC) {
        findings.push_back({"table", Verdict::warning,
                            fmt::format("{} is not on tmpfs, which gates need", folder.native()), use_tmpfs});
    }
}

}  // namespace

fs::path existing_part(const fs::path& dir) {
    fs::path part = fs::absolute(dir);
    for (std::error_code unknown;
         part.has_relative_path() && fs::symlink_status(part, unknown).type() == fs::file_type::not_found;) {
        part = part.parent_path();
    }
    return part;
}

void check_table(const fs::path& given, Findings& findings) {
    const fs::path dir = (fs::absolute(given) / "").parent_path();
    const std::size_t before = findings.size();
    const auto passes = [&](const auto& check) {
        try {
            check();
            return true;
        } catch (const std::runtime_error& error) {
            findings.push_back(finding_from("table", Verdict::failed, error.what(), use_tmpfs));
            return false;
        }
    };
    std::vector<shm::TableFile> tables;
    if (!passes([&] { check_folder(dir, findings); }) || !passes([&] { tables = shm::find_tables(dir); })) {
        return;
    }
    for (const shm::TableFile& table : tables) {
        passes([&] { const shm::OpenTable opened(table.path, shm::Access::write); });
    }
    passes([&] { shm::read_claims(dir); });
    passes([&] {
        for (const shm::TableFile& table : shm::find_other_releases(dir)) {
            findings.push_back(finding_from("table", Verdict::warning, shm::other_release_text(table), ""));
        }
    });
    if (findings.size() == before) {
        findings.push_back({"table", Verdict::ok,
                            fmt::format("{} {}", dir.native(),
                                        existing_part(dir) == dir ? "is writable, and on tmpfs"
                                                                  : "will be made by the first process")});
    }
}

void check_containers(const Usage& usage, Findings& findings) {
    std::size_t elsewhere = 0;
    for (const DeviceUse& device : usage.devices) {
        elsewhere +=
            static_cast<std::size_t>(std::ranges::count_if(device.processes, [](const ProcessUse& process) {
                return process.under_deft &&
                       process.under_deft->member.pid_namespace != shm::own_pid_namespace();
            }));
    }
    if (elsewhere != 0) {
        findings.push_back({"containers", Verdict::ok, "processes of other PID namespaces share the table"});
    } else if (shm::private_to_container(existing_part(usage.dir))) {
        findings.push_back(
            {"containers", Verdict::warning,
             fmt::format("{} is private to this container", usage.dir.native()),
             "mount one tmpfs folder of the host at /run/deft in every container that shares the GPU"});
    } else {
        findings.push_back({"containers", Verdict::ok, "nothing shows that the table is private to one"});
    }
}

}  // namespace deft::cli::doctor
