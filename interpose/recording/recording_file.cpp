#include "interpose/recording/recording_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "interpose/runtime/settings.hpp"
#include "shm/file/guarded_mappings.hpp"
#include "support/program_name.hpp"

namespace deft::recording {
namespace {

/// Returns 0 or an errno value. A full disk would otherwise raise SIGBUS later, and a size limit SIGXFSZ now.
int allocate(int fd) {
    if (rlimit limit{};
        ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(report::Recording)) {
        return EFBIG;
    }
    return ::posix_fallocate(fd, 0, sizeof(report::Recording));
}

}  // namespace

report::Recording* create_recording() {
    const char* const folder = std::getenv(report::recordings_variable);
    if (folder == nullptr) {
        return nullptr;
    }
    std::string path = fmt::format("{}/{}.XXXXXX", folder, ::getpid());  // PIDs repeat across namespaces.
    const int fd = ::mkostemp(path.data(), O_CLOEXEC);
    int error = fd < 0 ? errno : allocate(fd);
    void* address = MAP_FAILED;
    if (error == 0) {
        address = ::mmap(nullptr, sizeof(report::Recording), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        error = errno;
    }
    if (fd >= 0) {
        ::close(fd);
    }
    if (address == MAP_FAILED) {
        if (fd >= 0) {
            ::unlink(path.c_str());
        }
        log(LogLevel::warn,
            "this process is left out of the report: cannot write in {}: {}; run deft report as the same "
            "user, with TMPDIR set to a folder that has room",
            folder, std::strerror(error));
        return nullptr;
    }
    shm::guard_mapping(address, sizeof(report::Recording), shm::Forks::included);
    auto* const recording = static_cast<report::Recording*>(address);
    recording->pid = static_cast<std::uint32_t>(::getpid());
    recording->name.assign(settings().name.empty() ? program_name() : settings().name);
    recording->version = report::Recording::expected_version;
    recording->magic = report::Recording::expected_magic;
    return recording;
}

}  // namespace deft::recording
