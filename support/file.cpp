#include "support/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace deft {
namespace {

class File {
public:
    explicit File(int descriptor) : descriptor_(descriptor) {
        if (descriptor < 0) {
            throw SystemFault();
        }
    }
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File() { close(descriptor_); }

    std::string read_up_to(std::size_t size) const {
        std::string text(size, '\0');
        text.resize(
            transfer(size, [&](std::size_t done) { return read(descriptor_, &text[done], size - done); }));
        return text;
    }

    void write_all(std::string_view text) const {
        const auto step = [&](std::size_t done) {
            return write(descriptor_, &text[done], text.size() - done);
        };
        if (transfer(text.size(), step) < text.size()) {
            throw SystemFault(EIO);
        }
        // Network file systems report a full disk only when a descriptor is closed.
        if (const int copy = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
            copy < 0 || (close(copy) != 0 && errno != EINTR)) {
            throw SystemFault();
        }
    }

private:
    template <typename Step>
    static std::size_t transfer(std::size_t size, Step step) {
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

    int descriptor_;
};

void check_size(std::size_t size, std::size_t most_bytes) {
    if (size > most_bytes) {
        throw std::runtime_error(
            fmt::format("it has {} bytes, over the limit of {} MiB", size, most_bytes >> 20U));
    }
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

std::optional<std::string> read_file(const std::string& path, std::size_t most_bytes) {
    // Before opening, which can itself block on a FIFO or act on a device.
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
        if (errno == ENOENT) {
            return std::nullopt;
        }
        throw SystemFault();
    }
    if (!S_ISREG(status.st_mode)) {
        throw std::runtime_error("it is not a regular file");
    }
    // Another process may have replaced it meanwhile, so the size must come from what was opened.
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    const File file(descriptor);
    if (fstat(descriptor, &status) != 0) {
        throw SystemFault();
    }
    const auto size = static_cast<std::size_t>(status.st_size);
    check_size(size, most_bytes);
    return file.read_up_to(size);
}

void replace_file(const std::string& path, std::string_view text, std::size_t most_bytes) {
    check_size(text.size(), most_bytes);
    // Writing past this limit would kill the application with SIGXFSZ.
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && text.size() > limit.rlim_cur) {
        throw SystemFault(EFBIG);
    }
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

}  // namespace deft
