#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "support/file.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "usage/record.hpp"
#include "usage/roll_up.hpp"

namespace deft::usage {
namespace {

/// Many, since each rootless container takes itself for user 0, and needs a file of its own.
constexpr unsigned usual_names = 256;
/// Whatever the umask. The folder's permissions decide who may read the record.
constexpr mode_t file_mode = 0644;
constexpr int open_flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;

void make_folder(const std::string& dir) {
    struct stat parent {};
    if (::access(dir.c_str(), F_OK) == 0) {
        return;
    }
    const std::size_t slash = dir.rfind('/', dir.find_last_not_of('/'));
    if (::stat(slash != std::string::npos ? dir.substr(0, slash + 1).c_str() : ".", &parent) != 0) {
        throw SystemFault();
    }
    if (const int error = create_folder(dir, parent.st_mode & ALLPERMS); error != 0) {
        throw SystemFault(error);
    }
}

/// Anyone may have put anything at a name, such as a second name of some other file of this user's.
bool is_own_record(const struct stat& status) {
    return S_ISREG(status.st_mode) && status.st_uid == ::geteuid() && status.st_nlink == 1 &&
           std::cmp_less(status.st_size, largest_file_bytes - 4096);
}

/// Makes it if it is missing. Returns -1 if the name belongs to something else.
int open_own(const std::string& path) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) {
        const int descriptor = ::open(path.c_str(), open_flags | O_CREAT | O_EXCL, file_mode);
        if (descriptor >= 0) {
            ::fchmod(descriptor, file_mode);
            return descriptor;
        }
        if (errno != EEXIST || ::lstat(path.c_str(), &status) != 0) {
            throw SystemFault();
        }
    }
    const int descriptor = is_own_record(status) ? ::open(path.c_str(), open_flags) : -1;
    if (descriptor < 0 && is_own_record(status) && errno != EACCES && errno != ENOENT && errno != ELOOP) {
        throw SystemFault();
    }
    return descriptor;
}

void replace_with(const std::string& path, std::string_view lines) {
    // A fixed name, so that writers which are killed here leave at most one such file behind.
    std::string draft = path + ".new";
    ::unlink(draft.c_str());
    int descriptor = ::open(draft.c_str(), open_flags | O_CREAT | O_EXCL, file_mode);
    if (descriptor < 0 && errno == EEXIST) {
        draft += "XXXXXX";
        descriptor = ::mkostemp(draft.data(), O_CLOEXEC);
    }
    const File file(descriptor);
    try {
        file.write_all(lines);
        // On the disk first, or a power cut could take all earlier entries with it.
        if (::fchmod(descriptor, file_mode) != 0 || ::fsync(descriptor) != 0 ||
            std::rename(draft.c_str(), path.c_str()) != 0) {
            throw SystemFault();
        }
    } catch (const SystemFault&) {
        ::unlink(draft.c_str());
        throw;
    }
}

/// A failure loses nothing, and the next writer tries again.
void try_roll_up(const std::string& path, const File& file) {
    try {
        std::vector<Entry> entries;
        const std::size_t damaged = parse_lines(read_open_file(file.descriptor(), largest_file_bytes),
                                                [&](Entry entry) { entries.push_back(std::move(entry)); });
        replace_with(path, roll_up(std::move(entries), now(), roll_up_at_bytes / 2));
        log(LogLevel::info, "rolled up {}, and dropped {} damaged lines", path, damaged);
    } catch (const std::exception& error) {
        log(LogLevel::info, "cannot roll up {}: {}", path, error.what());
    }
}

/// False if the file is busy, or not this user's.
bool try_append(const std::string& path, const std::string& line) {
    const int descriptor = open_own(path);
    if (descriptor < 0) {
        return false;
    }
    const File file(descriptor);
    if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK) {
            throw SystemFault();
        }
        return false;
    }
    // Closing is not enough if another thread has forked meanwhile.
    const auto unlock = [](const File* locked) { ::flock(locked->descriptor(), LOCK_UN); };
    const std::unique_ptr<const File, decltype(unlock)> locked(&file, unlock);

    // If a roll-up has replaced it since it was opened, it has no name left.
    struct stat status {};
    if (::fstat(descriptor, &status) != 0 || !is_own_record(status)) {
        return false;
    }
    char last = '\n';
    const bool is_torn =
        status.st_size > 0 && ::pread(descriptor, &last, 1, status.st_size - 1) == 1 && last != '\n';
    const auto size = static_cast<std::size_t>(status.st_size);
    try {
        file.write_all(is_torn ? '\n' + line : line);
    } catch (const SystemFault&) {
        file.cut_to(size);
        throw;
    }
    if (size > roll_up_at_bytes) {
        try_roll_up(path, file);
    }
    return true;
}

}  // namespace

void RecordWriter::append(const Entry& entry) {
    make_folder(dir_);
    const std::string line = to_line(entry);
    // Namespaces may share a uid, and one's entries should not crowd out another's.
    const std::string& name_space = entry.subject.name_space;
    const std::string stem =
        fmt::format("{}/{}{}", dir_, ::geteuid(),
                    name_space.empty() ? "" : fmt::format("-{:08x}", stable_hash(name_space) >> 32U));
    for (unsigned number = 0; number < usual_names; ++number) {
        if (try_append(fmt::format("{}.{}{}", stem, number, file_suffix()), line)) {
            return;
        }
    }
    if (spare_.empty()) {
        std::string path = fmt::format("{}.XXXXXX{}", stem, file_suffix());
        const File made(::mkostemps(path.data(), static_cast<int>(file_suffix().size()), O_CLOEXEC));
        ::fchmod(made.descriptor(), file_mode);
        spare_ = std::move(path);
    }
    if (!try_append(spare_, line)) {
        throw SystemFault(EBUSY);
    }
}

}  // namespace deft::usage
