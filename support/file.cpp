#include "support/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "support/quiet_write.hpp"

namespace deft {
namespace {

template <typename Step>
std::size_t transfer(std::size_t size, Step step) {
    std::size_t done = 0;
    for (ssize_t moved = -1; done < size && moved != 0;) {
        moved = step(done);
        if (moved < 0 && errno != EINTR) {
            throw SystemFault();
        }
        done += moved > 0 ? static_cast<std::size_t>(moved) : 0;
    }
    return done;
}

struct stat status_of(int descriptor) {
    struct stat status {};
    if (fstat(descriptor, &status) != 0) {
        throw SystemFault();
    }
    return status;
}

std::string read_up_to(int descriptor, std::size_t size, std::size_t from = 0) {
    std::string text(size, '\0');
    text.resize(transfer(size, [&](std::size_t done) {
        return pread(descriptor, &text[done], size - done, static_cast<off_t>(from + done));
    }));
    return text;
}

void check_size(std::size_t size, std::size_t most_bytes) {
    if (size > most_bytes) {
        throw std::runtime_error(
            fmt::format("it has {} bytes, over the limit of {} MiB", size, most_bytes >> 20U));
    }
}

/// For use before opening, which can itself block on a FIFO or act on a device. Throws if it is no regular
/// file.
bool file_exists(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
        if (errno == ENOENT) {
            return false;
        }
        throw SystemFault();
    }
    if (!S_ISREG(status.st_mode)) {
        throw std::runtime_error("it is not a regular file");
    }
    return true;
}

/// Without what a writer left of a line when it was killed.
std::size_t size_of_whole_lines(const File& file, std::size_t size) {
    const std::size_t tail = std::min<std::size_t>(size, 4096);
    const std::size_t last = read_up_to(file.descriptor(), tail, size - tail).rfind('\n');
    return last != std::string::npos ? size - tail + last + 1 : size;
}

void make_parents(const std::string& path) {
    for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
        const std::string folder = path.substr(0, end);
        if (access(folder.c_str(), F_OK) != 0 && mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
            throw SystemFault();
        }
    }
}

}  // namespace

File::File(int descriptor) : descriptor_(descriptor) {
    if (descriptor < 0) {
        throw SystemFault();
    }
}

File::~File() {
    close(descriptor_);
}

void File::cut_to(std::size_t size) const {
    if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) {
        throw SystemFault();
    }
}

void File::write_all(std::string_view text) const {
    const auto step = [&](std::size_t done) { return write_quietly(descriptor_, text.substr(done)); };
    if (transfer(text.size(), step) < text.size()) {
        throw SystemFault(EIO);
    }
    // Network file systems report a full disk only when a descriptor is closed.
    if (const int copy = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
        copy < 0 || (close(copy) != 0 && errno != EINTR)) {
        throw SystemFault();
    }
}

int create_folder(std::string dir, mode_t mode) {
    while (dir.size() > 1 && dir.back() == '/') {
        dir.pop_back();
    }
    std::string draft = dir + ".XXXXXX";
    if (mkdtemp(draft.data()) == nullptr) {
        return errno;
    }
    if (chmod(draft.c_str(), mode) == 0 &&
        syscall(SYS_renameat2, AT_FDCWD, draft.c_str(), AT_FDCWD, dir.c_str(), RENAME_NOREPLACE) == 0) {
        return 0;
    }
    int error = errno;
    rmdir(draft.c_str());
    if (error == EINVAL) {  // The file system cannot rename like that, as NFS cannot.
        error = mkdir(dir.c_str(), mode) == 0 && chmod(dir.c_str(), mode) == 0 ? 0 : errno;
    }
    return error != EEXIST ? error : 0;
}

std::optional<std::string> read_file(const std::string& path, std::size_t most_bytes) {
    if (!file_exists(path)) {
        return std::nullopt;
    }
    // Another process may have replaced it meanwhile, so the size must come from what was opened.
    const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    return read_open_file(file.descriptor(), most_bytes);
}

std::string read_open_file(int descriptor, std::size_t most_bytes) {
    const auto size = static_cast<std::size_t>(status_of(descriptor).st_size);
    check_size(size, most_bytes);
    // The kernel's files, as in /proc, claim a size of 0, so only a short read shows the end.
    std::size_t wanted = size + 4096;
    std::string text = read_up_to(descriptor, wanted);
    while (text.size() == wanted && wanted <= most_bytes) {
        text += read_up_to(descriptor, wanted, wanted);
        wanted *= 2;
    }
    check_size(text.size(), most_bytes);
    return text;
}

std::string read_file_or_empty(const std::string& path) {
    constexpr std::size_t most_bytes = 64U << 20U;
    try {
        return read_file(path, most_bytes).value_or("");
    } catch (const std::runtime_error&) {
        return {};
    }
}

void replace_file(const std::string& path, std::string_view text, std::size_t most_bytes) {
    check_size(text.size(), most_bytes);
    make_parents(path);
    std::string temporary = path + ".XXXXXX";
    const File file(mkostemp(temporary.data(), O_CLOEXEC));
    try {
        file.write_all(text);
        if (std::rename(temporary.c_str(), path.c_str()) != 0) {
            throw SystemFault();
        }
    } catch (...) {
        unlink(temporary.c_str());
        throw;
    }
}

bool SharedLog::try_append(std::string_view preface, std::string_view lines) {
    // With O_CREAT, fs.protected_regular would refuse another user's file in /tmp.
    const int create = file_exists(path_) ? 0 : O_CREAT;
    const File file(
        open(path_.c_str(), O_RDWR | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | create, 0666));
    if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        return false;
    }
    // Closing is not enough if another thread has forked meanwhile.
    const auto unlock = [](const File* locked) { flock(locked->descriptor(), LOCK_UN); };
    const std::unique_ptr<const File, decltype(unlock)> locked(&file, unlock);

    const struct stat status = status_of(file.descriptor());
    const auto found = static_cast<std::size_t>(status.st_size);
    if (found != 0 && read_up_to(file.descriptor(), header_.size()) != header_) {
        throw std::runtime_error("it holds something else");
    }
    const std::size_t size = size_of_whole_lines(file, found);
    std::string text(size == 0 ? header_ : "");
    text.append(status.st_ino == inode_ && size >= size_ ? "" : preface).append(lines);
    if (size + text.size() > most_bytes_) {
        throw std::runtime_error(fmt::format("it has reached its limit of {} MiB", most_bytes_ >> 20U));
    }
    if (size != found) {
        file.cut_to(size);
    }
    try {
        file.write_all(text);
    } catch (const SystemFault&) {
        file.cut_to(size);
        throw;
    }
    inode_ = status.st_ino;
    size_ = size + text.size();
    return true;
}

}  // namespace deft
