#include "interpose/libc/loadable.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace deft::libc {
namespace {

/// The kernel reads no more of a script's first line.
using Head = std::array<char, 256>;

// By system call, since libc's functions are cancellation points, and an exec is not.
bool read_at(int fd, void* into, std::size_t size, std::uint64_t offset) {
    return ::syscall(SYS_pread64, fd, into, size, offset) > 0;
}

bool elf_names(const char* loader, int fd) {
    Elf64_Ehdr header{};
    if (!read_at(fd, &header, sizeof header, 0) || header.e_ident[EI_CLASS] != ELFCLASS64) {
        return false;
    }
    for (std::size_t index = 0; index < header.e_phnum; ++index) {
        Elf64_Phdr segment{};
        if (read_at(fd, &segment, sizeof segment, header.e_phoff + index * sizeof segment) &&
            segment.p_type == PT_INTERP) {
            Head name{};
            return read_at(fd, name.data(), name.size() - 1, segment.p_offset) &&
                   std::strcmp(name.data(), loader) == 0;
        }
    }
    return false;
}

// NOLINTBEGIN(misc-no-recursion): `depth` bounds it.
bool path_is_started_by(const char* loader, int folder, const char* path, int depth);

bool file_is_started_by(const char* loader, int fd, int depth) {
    Head head{};
    read_at(fd, head.data(), head.size() - 1, 0);
    if (std::memcmp(head.data(), ELFMAG, SELFMAG) == 0) {
        return elf_names(loader, fd);
    }
    const char* interpreter = "/bin/sh";  // As execvp and shells run a script without a first line.
    if (head[0] == '#' && head[1] == '!') {
        char* const start = &head[2] + std::strspn(&head[2], " \t");
        start[std::strcspn(start, " \t\n")] = '\0';
        interpreter = start;
    }
    constexpr int most_interpreters = 4;
    return depth < most_interpreters && path_is_started_by(loader, AT_FDCWD, interpreter, depth + 1);
}

bool path_is_started_by(const char* loader, int folder, const char* path, int depth) {
    if (*path == '\0') {
        return file_is_started_by(loader, folder, depth);
    }
    struct stat info {};
    if (::fstatat(folder, path, &info, 0) != 0) {
        return true;  // Either the exec fails, or a spawn finds it after changing the working directory.
    }
    const auto fd = S_ISREG(info.st_mode)
                        ? static_cast<int>(::syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC))
                        : -1;
    if (fd < 0) {
        return false;
    }
    const bool started = file_is_started_by(loader, fd, depth);
    ::syscall(SYS_close, fd);
    return started;
}
// NOLINTEND(misc-no-recursion)

/// As execvp searches.
bool found_is_started_by(const char* loader, std::string_view name) {
    const char* const variable = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): execvp reads it too.
    for (std::string_view folders = variable != nullptr ? variable : "/bin:/usr/bin";;) {
        const std::string_view folder = folders.substr(0, folders.find(':'));
        if (std::array<char, PATH_MAX> path{}; folder.size() + name.size() + 2 <= path.size()) {
            char* end = std::ranges::copy(folder, path.data()).out;
            end = std::fill_n(end, folder.empty() ? 0 : 1, '/');
            std::ranges::copy(name, end);
            if (struct stat info{}; ::stat(path.data(), &info) == 0 && S_ISREG(info.st_mode) &&
                                    ::access(path.data(), X_OK) == 0) {
                return path_is_started_by(loader, AT_FDCWD, path.data(), 0);
            }
        }
        if (folder.size() == folders.size()) {
            return false;
        }
        folders.remove_prefix(folder.size() + 1);
    }
}

}  // namespace

bool is_started_by(const char* loader, const Executable& program) {
    if (program.path == nullptr) {
        return false;
    }
    return program.search == Executable::Search::in_path && std::strchr(program.path, '/') == nullptr
               ? found_is_started_by(loader, program.path)
               : path_is_started_by(loader, program.folder, program.path, 0);
}

}  // namespace deft::libc
