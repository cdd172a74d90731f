// A file that processes share: its creation, its mapping, and the locks that tell who is alive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shm/layout.hpp"

namespace deft::shm {

struct Unmap {
    std::size_t size = 0;
    void operator()(void* address) const;
};

template <typename T>
using Mapping = std::unique_ptr<T, Unmap>;

enum class Access : std::uint8_t { read, write };
enum class Lock : std::uint8_t { sole, shared };
enum class Forks : std::uint8_t { excluded, included };

struct FileFormat {
    Signature signature;
    std::size_t size = 0;
};

/// An open file of the right format. Failures throw std::runtime_error, naming the cause and the fix.
class SharedFile {
public:
    SharedFile(std::string path, Access access, const FileFormat& format);
    ~SharedFile();
    SharedFile(const SharedFile&) = delete;
    SharedFile& operator=(const SharedFile&) = delete;

    /// The mapping outlives this object, and keeps the locks taken through it. So a member holds no file
    /// descriptor that its application could close. A forked child inherits both mapping and lock, or
    /// neither.
    template <typename Contents>
    [[nodiscard]] Mapping<Contents> map_as(Forks forks) const {
        return {static_cast<Contents*>(map_all(forks)), Unmap{format_.size}};
    }

    /// Locks one byte, or changes the kind of this object's lock on it. Never waits.
    [[nodiscard]] bool try_lock(std::size_t offset, Lock kind) const;
    [[nodiscard]] bool locked_by_another(std::size_t offset) const;

    /// Leaves a descriptor open for good, through which the locks pass to later programs and their children.
    void keep_across_exec() const;

private:
    void check_format() const;
    [[nodiscard]] void* map_all(Forks forks) const;

    std::string path_;
    Access access_;
    FileFormat format_;
    int fd_;
};

/// Makes the folder and the file if they are missing, and returns the file's path. Each appears complete or
/// not at all, so there is no start-up lock.
std::string ensure_file(const std::string& dir, std::string_view name, const FileFormat& format);

}  // namespace deft::shm
