#include "config/job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "support/file.hpp"
#include "support/hash.hpp"

namespace deft {
namespace {

/// 0 if /proc does not tell.
pid_t parent_of(pid_t pid) {
    constexpr std::string_view field = "\nPPid:";
    const std::string status = read_file_or_empty(fmt::format("/proc/{}/status", pid));
    const std::size_t at = status.find(field);
    return at != std::string::npos ? static_cast<pid_t>(std::strtol(&status[at + field.size()], nullptr, 10))
                                   : 0;
}

bool runs_this_program(pid_t pid) {
    std::error_code hidden;
    return std::filesystem::equivalent("/proc/self/exe", fmt::format("/proc/{}/exe", pid), hidden);
}

std::uint64_t identify(std::string_view what, pid_t number) {
    std::error_code hidden;
    const std::string pid_namespace = std::filesystem::read_symlink("/proc/self/ns/pid", hidden);
    return stable_hash(fmt::format("{} {} {}", what, pid_namespace, number));
}

}  // namespace

std::uint64_t own_process() {
    return identify("process", ::getpid());
}

std::uint64_t job_with_label(std::string_view label, std::uint32_t uid) {
    return stable_hash(fmt::format("job {} {}", uid, label));
}

std::uint64_t own_job() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the options are read at this moment too.
    if (const char* label = std::getenv(job_variable); label != nullptr && *label != '\0') {
        return job_with_label(label, ::geteuid());
    }
    pid_t first = ::getpid();
    for (pid_t parent = ::getppid(); parent > 0 && runs_this_program(parent); parent = parent_of(parent)) {
        first = parent;
    }
    return identify("group", ::getpgid(first));
}

}  // namespace deft
