// Files, read and written so that nothing at the path can block or kill the process.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace deft {

class SystemFault : public std::runtime_error {
public:
    explicit SystemFault(int error = errno) : std::runtime_error(std::strerror(error)) {}
};

/// Owns a descriptor. Each method throws SystemFault, as does the constructor for that of a failed open().
class File {
public:
    explicit File(int descriptor);
    ~File();
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    [[nodiscard]] int descriptor() const { return descriptor_; }
    void cut_to(std::size_t size) const;
    void write_all(std::string_view text) const;

private:
    int descriptor_;
};

/// With that mode whatever the umask. It is set before the folder gets its name, so another user who starts
/// at the same moment is never shut out. Returns 0, also if the folder exists, or an errno value.
int create_folder(std::string dir, mode_t mode);

/// Empty if there is no such file. Throws SystemFault, or std::runtime_error if it is no regular file or has
/// over `most_bytes`, a whole number of MiB. Messages give the cause alone.
std::optional<std::string> read_file(const std::string& path, std::size_t most_bytes);

/// The same for a file that is open, from its start.
std::string read_open_file(int descriptor, std::size_t most_bytes);

/// For the system's files, as in /proc, where one that cannot be read is as good as an empty one.
std::string read_file_or_empty(const std::string& path);

/// In one step, and with any missing folders. Throws like read_file().
void replace_file(const std::string& path, std::string_view text, std::size_t most_bytes);

/// A file of whole lines that several processes add to. It is open only during an addition, so it may be
/// moved away at any time.
class SharedLog {
public:
    /// `header` is the first line, and must outlive this object.
    SharedLog(std::string path, std::string_view header, std::size_t most_bytes)
        : path_(std::move(path)), header_(header), most_bytes_(most_bytes) {}

    [[nodiscard]] const std::string& path() const { return path_; }

    /// `preface` goes first, unless this file has it already. False if another writer is at work. Throws like
    /// read_file(), also if the file is full or has another header, and then leaves its lines as they were.
    bool try_append(std::string_view preface, std::string_view lines);

private:
    std::string path_;
    std::string_view header_;
    std::size_t most_bytes_;
    // After the last addition.
    std::uint64_t inode_ = 0;
    std::size_t size_ = 0;
};

}  // namespace deft
