#include "shm/table/paused_users.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "shm/file/shared_file.hpp"

namespace deft::shm {
namespace {

std::string mark_of(const std::string& dir, std::uint32_t uid) {
    return fmt::format("{}/user-{}.paused", dir, uid);
}

}  // namespace

PausedBy who_paused(const std::string& dir, std::uint32_t uid) {
    struct stat mark {};
    if (::lstat(mark_of(dir, uid).c_str(), &mark) != 0) {
        return PausedBy::nobody;
    }
    if (mark.st_uid == 0) {
        return PausedBy::root;
    }
    return mark.st_uid == uid ? PausedBy::user : PausedBy::nobody;
}

void mark_user(const std::string& dir, std::uint32_t uid, bool paused) {
    const std::string path = mark_of(dir, uid);
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) {  // Made anew, since its owner matters.
        throw std::system_error(errno, std::generic_category(), "cannot remove " + path);
    }
    if (paused) {
        ensure_folder(dir);
        const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
        if (file < 0) {
            throw std::system_error(errno, std::generic_category(), "cannot make " + path);
        }
        ::close(file);
    }
}

}  // namespace deft::shm
