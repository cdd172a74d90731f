#include "cli/metrics/pod.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/metrics/openat2.hpp"
#include "shm/file/proc_file.hpp"

namespace deft::cli::metrics {
namespace {

/// Each of the `entries` has a null before it.
std::string value_in(const std::string& entries, std::string_view variable) {
    const std::string start = '\0' + std::string(variable) + '=';
    const std::size_t found = entries.find(start);
    return found != std::string::npos ? &entries[found + start.size()] : "";
}

/// Resolved within the container, whose links must not lead an exporter with more rights to the host's files.
std::string mounted_namespace(const std::filesystem::path& process) {
    const int root = open((process / "root").c_str(), O_PATH | O_CLOEXEC);
    if (root < 0) {
        return "";
    }
    constexpr const char* file = "var/run/secrets/kubernetes.io/serviceaccount/namespace";
    open_how how{.flags = O_PATH | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    std::string text;
    if (const auto place = static_cast<int>(syscall(SYS_openat2, root, file, &how, sizeof how)); place >= 0) {
        // Only a plain file is opened: a device or a pipe could act on that, or never answer.
        if (struct stat info{};
            fstat(place, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 && info.st_size <= 64) {
            text = shm::read_proc_file(("/proc/self/fd/" + std::to_string(place)).c_str());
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

}  // namespace

Pod pod_of(const std::filesystem::path& process) {
    const std::string environment = '\0' + shm::read_proc_file((process / "environ").c_str());
    Pod pod{value_in(environment, "POD_NAME"), value_in(environment, "POD_NAMESPACE")};
    if (!value_in(environment, "KUBERNETES_SERVICE_HOST").empty()) {
        pod.name = pod.name.empty() ? value_in(environment, "HOSTNAME") : pod.name;
        pod.name_space = pod.name_space.empty() ? mounted_namespace(process) : pod.name_space;
    }
    return {checked(pod.name), checked(pod.name_space)};
}

}  // namespace deft::cli::metrics
