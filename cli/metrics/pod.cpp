#include "cli/metrics/pod.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "cli/metrics/openat2.hpp"
#include "support/file.hpp"

namespace deft::cli::metrics {
namespace {

/// Each of the `entries` has a null before it.
std::string value_in(const std::string& entries, std::string_view variable) {
    const std::string start = '\0' + std::string(variable) + '=';
    const std::size_t found = entries.find(start);
    return found != std::string::npos ? &entries[found + start.size()] : "";
}

/// Resolved within the container, whose links must not lead an exporter with more rights to the host's files.
std::string name_in_file(const std::filesystem::path& process, const char* file) {
    const int root = open((process / "root").c_str(), O_PATH | O_CLOEXEC);
    if (root < 0) {
        return "";
    }
    open_how how{.flags = O_PATH | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    std::string text;
    if (const auto place = static_cast<int>(syscall(SYS_openat2, root, file, &how, sizeof how)); place >= 0) {
        // Only a plain file is opened: a device or a pipe could act on that, or never answer.
        if (struct stat info{};
            fstat(place, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 && info.st_size <= 256) {
            text = read_file_or_empty("/proc/self/fd/" + std::to_string(place));
        }
        close(place);
    }
    close(root);
    return text.substr(0, text.find('\n'));
}

/// Empty unless Kubernetes would allow it.
std::string checked(const std::string& name) {
    constexpr std::size_t longest = 253;
    const bool allowed =
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos;
    return allowed && name.size() <= longest ? name : "";
}

/// Empty at the first process of a container, or of the machine.
std::filesystem::path parent_in_container(const std::filesystem::path& process) {
    constexpr std::string_view label = "\nPPid:\t";
    const std::string status = read_file_or_empty(process / "status");
    const std::size_t found = status.find(label);
    if (found == std::string::npos) {
        return {};
    }
    const auto parent =
        process.parent_path() / std::to_string(std::strtoul(&status[found + label.size()], nullptr, 10));
    std::error_code unknown;
    return std::filesystem::equivalent(process / "ns/mnt", parent / "ns/mnt", unknown) ? parent : "";
}

/// A process that changes its title writes over the environment that /proc shows, so its ancestors' is tried
/// too.
std::string pod_environment(std::filesystem::path process) {
    constexpr int most_ancestors = 16;
    for (int step = 0; step <= most_ancestors && !process.empty(); ++step) {
        std::string environment = '\0' + read_file_or_empty(process / "environ");
        for (const char* variable : {"POD_NAME", "POD_NAMESPACE", "KUBERNETES_SERVICE_HOST"}) {
            if (!value_in(environment, variable).empty()) {
                return environment;
            }
        }
        process = parent_in_container(process);
    }
    return {};
}

}  // namespace

Pod pod_of(const std::filesystem::path& process) {
    const std::string environment = pod_environment(process);
    Pod pod{value_in(environment, "POD_NAME"), value_in(environment, "POD_NAMESPACE")};
    const std::string mounted =
        name_in_file(process, "var/run/secrets/kubernetes.io/serviceaccount/namespace");
    if (!mounted.empty() || !value_in(environment, "KUBERNETES_SERVICE_HOST").empty()) {
        pod.name = pod.name.empty() ? value_in(environment, "HOSTNAME") : pod.name;
        pod.name = pod.name.empty() ? name_in_file(process, "etc/hostname") : pod.name;
        // The file wins, as it does for the account by which shares are counted.
        pod.name_space = mounted.empty() ? pod.name_space : mounted;
    }
    return {checked(pod.name), checked(pod.name_space)};
}

}  // namespace deft::cli::metrics
