#include "shm/file/shared_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <tuple>
#include <utility>

#include "support/file.hpp"

namespace deft::shm {
namespace {

[[noreturn]] void fail(std::string_view action, const std::string& path, int error) {
    std::string_view fix = "set DEFT_DIR to a writable folder on tmpfs";
    if (error == EACCES || error == EPERM || error == EROFS) {
        fix = "give this user access to it, or set DEFT_DIR to a folder that all the processes may write";
    } else if (error == ENOSPC) {
        fix = "free 2 MiB there, or set DEFT_DIR to another folder on tmpfs";
    } else if (error == EFBIG) {
        fix = "raise `ulimit -f` to 4 MiB";
    } else if (error == EMFILE || error == ENFILE) {
        fix = "raise `ulimit -n`, or close some files";
    } else if (error == ENOMEM) {
        fix = "raise `ulimit -v`, or free some memory";
    }
    throw std::runtime_error(
        fmt::format("cannot {} {}: {}; {}", action, path, std::generic_category().message(error), fix));
}

[[noreturn]] void refuse_as_damaged(const std::string& path) {
    throw std::runtime_error(
        fmt::format("{} is damaged or not a Deft table; remove it, or set DEFT_DIR elsewhere", path));
}

bool is_restricted(const struct stat& folder) {
    return (folder.st_mode & S_IWOTH) == 0;
}

/// Beyond the limit, allocating would kill the application with SIGXFSZ.
bool within_file_size_limit(std::size_t size) {
    rlimit limit{};
    return ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

bool exists(const std::string& path) {
    struct stat info {};
    return ::lstat(path.c_str(), &info) == 0;
}

/// Returns 0 or an errno value. The space is allocated now: a full tmpfs would otherwise raise SIGBUS later.
int fill_new_table(int fd, mode_t mode, const FileFormat& format) {
    if (!within_file_size_limit(format.size)) {
        return EFBIG;
    }
    if (const int error = ::posix_fallocate(fd, 0, static_cast<off_t>(format.size)); error != 0) {
        return error;
    }
    const Signature& signature = format.signature;
    return ::pwrite(fd, &signature, sizeof signature, 0) < 0 || ::fchmod(fd, mode) != 0 ? errno : 0;
}

void create_table(const std::string& dir, const std::string& path, const FileFormat& format) {
    struct stat folder {};
    std::string draft = path + ".XXXXXX";
    const int fd = ::stat(dir.c_str(), &folder) == 0 ? ::mkostemp(draft.data(), O_CLOEXEC) : -1;
    if (fd < 0) {
        fail("create a table in", dir, errno);
    }
    // Whoever may read or write the folder may read or write the table. Only root can give a file away.
    if (is_restricted(folder) && ::fchown(fd, folder.st_uid, folder.st_gid) != 0) {
        std::ignore = ::fchown(fd, static_cast<uid_t>(-1), folder.st_gid);
    }
    int error = fill_new_table(fd, folder.st_mode & DEFFILEMODE, format);
    ::close(fd);
    if (error == 0 && ::link(draft.c_str(), path.c_str()) != 0) {
        error = errno;
    }
    ::unlink(draft.c_str());
    if (error != 0 && !exists(path)) {
        fail("create", path, error);
    }
}

int open_existing(const std::string& path, Access access) {
    // Never O_CREAT: fs.protected_regular refuses it for another user's file in a sticky folder.
    return ::open(path.c_str(), (access == Access::write ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW |
                                    O_NONBLOCK | O_NOCTTY);
}

/// Gives a short file its signature and size back. Returns 0 or an errno value. Any number of processes may
/// do this at once: all write the same bytes, and the signature comes first, so none sees a whole file
/// without it.
int extend(int fd, const FileFormat& format) {
    if (!within_file_size_limit(format.size)) {
        return EFBIG;
    }
    Signature found;
    const bool is_signed =
        ::pread(fd, &found, sizeof found, 0) == sizeof found && found.magic == format.signature.magic;
    const bool done = (is_signed || ::pwrite(fd, &format.signature, sizeof found, 0) == sizeof found) &&
                      ::ftruncate(fd, static_cast<off_t>(format.size)) == 0;
    return done ? 0 : errno;
}

/// Allocates the holes of a copied or extended file. False if the file system is full.
bool fill_holes(int fd, const FileFormat& format) {
    return !within_file_size_limit(format.size) ||
           ::fallocate(fd, 0, 0, static_cast<off_t>(format.size)) == 0 || errno != ENOSPC;
}

std::size_t whole_pages(std::size_t size) {
    const auto page_size = static_cast<std::size_t>(::getpagesize());
    return (size + page_size - 1) / page_size * page_size;
}

struct flock lock_request(std::size_t offset, Lock kind) {
    struct flock request {};
    request.l_type = kind == Lock::sole ? F_WRLCK : F_RDLCK;
    request.l_whence = SEEK_SET;
    request.l_start = static_cast<off_t>(offset);
    request.l_len = 1;
    return request;
}

}  // namespace

void Unmap::operator()(void* address) const {
    end_guard(address);
    ::munmap(address, size);
}

bool is_gone(const std::string& path, FileIdentity file) {
    struct stat info {};
    return ::lstat(path.c_str(), &info) == 0 ? FileIdentity{info.st_dev, info.st_ino} != file
                                             : errno == ENOENT || errno == ENOTDIR;
}

bool has_locks(const std::string& path) {
    const int fd = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        return false;
    }
    struct flock request = lock_request(0, Lock::sole);
    request.l_len = 0;  // To the end.
    const bool locked = ::fcntl(fd, F_OFD_GETLK, &request) == 0 && request.l_type != F_UNLCK;
    ::close(fd);
    return locked;
}

Condition condition_of(Signature& mapped, const Signature& expected) {
    if (std::atomic_ref(mapped.magic).load() != expected.magic) {
        return Condition::overwritten;
    }
    return std::atomic_ref(mapped.version).load() == expected.version ? Condition::intact
                                                                      : Condition::other_version;
}

void restore(Signature& mapped, const Signature& expected) {
    // The magic last, or a reader would take the garbage for another version.
    std::atomic_ref(mapped.version).store(expected.version);
    std::atomic_ref(mapped.magic).store(expected.magic);
}

bool reattach(const void* mapping, const std::string& path, FileIdentity file, const FileFormat& format) {
    if (!is_cut_off(mapping)) {
        return true;
    }
    const int fd = open_existing(path, Access::write);
    if (fd < 0) {
        return false;
    }
    // It is known to be Deft's file, so it is extended whatever has been written to it.
    struct stat info {};
    const bool done = ::fstat(fd, &info) == 0 && FileIdentity{info.st_dev, info.st_ino} == file &&
                      (std::cmp_greater_equal(info.st_size, format.size) || extend(fd, format) == 0) &&
                      fill_holes(fd, format) && map_again(mapping, PROT_READ | PROT_WRITE, fd) == 0;
    ::close(fd);
    return done;
}

SharedFile::SharedFile(std::string path, Access access, const FileFormat& format)
    : path_(std::move(path)), access_(access), format_(format), fd_(open_existing(path_, access)) {
    if (fd_ < 0) {
        if (errno == ELOOP || errno == EISDIR || errno == ENXIO) {  // A link, a folder or a socket.
            refuse_as_damaged(path_);
        }
        fail("open", path_, errno);
    }
    try {
        check_format();
    } catch (const std::exception&) {
        ::close(fd_);
        throw;
    }
}

SharedFile::~SharedFile() {
    ::close(fd_);
}

void SharedFile::check_format() {
    struct stat info {};
    Signature signature = format_.signature;  // What a short file lacks of it counts as right.
    const ssize_t read = ::fstat(fd_, &info) == 0 && S_ISREG(info.st_mode)
                             ? ::pread(fd_, &signature, sizeof signature, 0)
                             : -1;
    const bool is_signed = std::cmp_equal(read, sizeof signature);
    // An empty file with a second name may be someone's own, linked here so that Deft writes to it.
    if (read < 0 || signature.magic != format_.signature.magic || (!is_signed && info.st_nlink > 1)) {
        refuse_as_damaged(path_);
    }
    if (signature.version != format_.signature.version) {
        throw std::runtime_error(fmt::format(
            "{} is a table of version {}, and this Deft uses version {}; run one release of Deft on this "
            "GPU, and remove the file once its users have ended",
            path_, signature.version, format_.signature.version));
    }
    if (access_ == Access::write) {
        was_extended_ = !is_signed || std::cmp_less(info.st_size, format_.size);
        if (const int error = was_extended_ ? extend(fd_, format_) : 0; error != 0) {
            fail("repair", path_, error);
        }
        if ((was_extended_ || info.st_blocks * S_BLKSIZE < info.st_size) && !fill_holes(fd_, format_)) {
            fail("fill", path_, errno);
        }
    }
    identity_ = {info.st_dev, info.st_ino};
}

/// A page more than the file has. That page is never touched, so no fault replaces it, and it keeps the
/// locks.
std::size_t SharedFile::mapped_size() const {
    return whole_pages(whole_pages(format_.size) + 1);
}

void* SharedFile::map_all(Forks forks) const {
    const int protection = access_ == Access::write ? PROT_READ | PROT_WRITE : PROT_READ;
    void* address = ::mmap(nullptr, mapped_size(), protection, MAP_SHARED, fd_, 0);
    if (address == MAP_FAILED) {
        fail("map", path_, errno);
    }
    Mapping<void> mapping(address, Unmap{mapped_size()});
    if (forks == Forks::excluded) {
        ::madvise(address, mapped_size(), MADV_DONTFORK);
    }
    guard_mapping(address, whole_pages(format_.size), forks);
    return mapping.release();
}

bool SharedFile::try_lock(std::size_t offset, Lock kind) const {
    struct flock request = lock_request(offset, kind);
    if (::fcntl(fd_, F_OFD_SETLK, &request) == 0) {
        return true;
    }
    if (errno != EAGAIN && errno != EACCES) {
        fail("lock", path_, errno);
    }
    return false;
}

bool SharedFile::locked_by_another(std::size_t offset) const {
    struct flock request = lock_request(offset, Lock::sole);
    if (::fcntl(fd_, F_OFD_GETLK, &request) != 0) {
        fail("read the locks of", path_, errno);
    }
    return request.l_type != F_UNLCK;
}

void SharedFile::keep_across_exec() const {
    // Shell scripts redirect the descriptors up to 9 by number, and shells take theirs from 10 on.
    if (::fcntl(fd_, F_DUPFD, 100) < 0 && ::fcntl(fd_, F_DUPFD, 10) < 0) {
        fail("keep open", path_, errno);
    }
}

void ensure_folder(const std::string& dir) {
    // Open to all users, like /tmp.
    if (const int error = exists(dir) ? 0 : create_folder(dir, S_ISVTX | ACCESSPERMS); error != 0) {
        fail("create", dir, error);
    }
}

std::string ensure_file(const std::string& dir, std::string_view name, const FileFormat& format) {
    std::string path = fmt::format("{}/{}", dir, name);
    ensure_folder(dir);
    if (!exists(path)) {
        create_table(dir, path, format);
    }
    return path;
}

Folder::Folder(const std::string& dir) {
    std::error_code no_working_directory;
    const std::filesystem::path absolute = std::filesystem::absolute(dir, no_working_directory);
    path_ = no_working_directory ? dir : absolute.native();
    struct stat info {};
    restricted_ = ::stat(path_.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && is_restricted(info);
}

void Folder::require_if_restricted() const {
    if (restricted_ && !exists(path_)) {
        throw std::runtime_error(
            fmt::format("{} is gone, and was not open to all users; make it again as it was", path_));
    }
}

}  // namespace deft::shm
