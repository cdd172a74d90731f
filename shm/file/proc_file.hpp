#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string>

namespace deft::shm {

/// The contents of a file under /proc, or nothing if it cannot be read.
inline std::string read_proc_file(const char* path) {
    std::string text;
    const int fd = ::open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        std::array<char, 1024> buffer{};
        for (ssize_t size = 0; (size = ::read(fd, buffer.data(), buffer.size())) > 0;) {
            text.append(buffer.data(), static_cast<std::size_t>(size));
        }
        ::close(fd);
    }
    return text;
}

}  // namespace deft::shm
