// A file that processes share: its creation, its mapping, and the locks that tell who is alive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shm/file/bus_mask.hpp"
#include "shm/file/fields.hpp"
#include "shm/file/guarded_mappings.hpp"

namespace deft::shm {

struct Unmap {
    std::size_t size = 0;
    void operator()(void* address) const;
};

template <typename T>
using Mapping = std::unique_ptr<T, Unmap>;

enum class Access : std::uint8_t { read, write };
enum class Lock : std::uint8_t { sole, shared };

struct FileFormat {
    Signature signature;
    std::size_t size = 0;
};

/// Tells a file from another that takes its name. No file has the default.
struct FileIdentity {
    std::uint64_t device = 0;
    std::uint64_t inode = 0;

    bool operator==(const FileIdentity&) const = default;
};

/// True if the path names no file, or another one. False if this process cannot tell.
bool is_gone(const std::string& path, FileIdentity file);

/// True if some process holds a lock anywhere in the file. False if this process cannot tell.
bool has_locks(const std::string& path);

enum class Condition : std::uint8_t { intact, overwritten, other_version };

// For the signature of a mapped file, which something may be overwriting.
Condition condition_of(Signature& mapped, const Signature& expected);
void restore(Signature& mapped, const Signature& expected);

/// If the guarded `mapping` of `file` is cut off, gives the file its size back and maps it at the same
/// address. The mapping's locks hold throughout. What was cut off reads as zeros, as if it had been
/// overwritten. False if the mapping stays cut off, because the path no longer leads to that file or there is
/// no room.
bool reattach(const void* mapping, const std::string& path, FileIdentity file, const FileFormat& format);

/// An open file of the right format. One that was emptied or shortened gets its size back, or with read
/// access reads as zeros beyond its end. While this object lives, its thread may touch mappings whatever its
/// signal mask. Failures throw std::runtime_error, naming the cause and the fix.
class SharedFile {
public:
    SharedFile(std::string path, Access access, const FileFormat& format);
    ~SharedFile();
    SharedFile(const SharedFile&) = delete;
    SharedFile& operator=(const SharedFile&) = delete;

    /// The mapping is guarded. It outlives this object, and keeps the locks taken through it. So a member
    /// holds no file descriptor that its application could close. A forked child inherits both mapping and
    /// lock, or neither.
    template <typename Contents>
    [[nodiscard]] Mapping<Contents> map_as(Forks forks) const {
        return {static_cast<Contents*>(map_all(forks)), Unmap{mapped_size()}};
    }

    [[nodiscard]] FileIdentity identity() const { return identity_; }

    /// Whether this object has given a truncated file its size back.
    [[nodiscard]] bool was_extended() const { return was_extended_; }

    /// Locks one byte, or changes the kind of this object's lock on it. Never waits.
    [[nodiscard]] bool try_lock(std::size_t offset, Lock kind) const;
    [[nodiscard]] bool locked_by_another(std::size_t offset) const;

    /// Leaves a descriptor open for good, through which the locks pass to later programs and their children.
    void keep_across_exec() const;

private:
    void check_format();
    [[nodiscard]] std::size_t mapped_size() const;
    [[nodiscard]] void* map_all(Forks forks) const;

    BusUnblocked unblocked_;
    std::string path_;
    Access access_;
    FileFormat format_;
    int fd_;
    FileIdentity identity_;
    bool was_extended_ = false;
};

/// Makes it, open to all users, if it is missing.
void ensure_folder(const std::string& dir);

/// Makes the folder and the file if they are missing, and returns the file's path. Each appears complete or
/// not at all, so there is no start-up lock.
std::string ensure_file(const std::string& dir, std::string_view name, const FileFormat& format);

/// The folder of a process that may have to make its files again.
class Folder {
public:
    explicit Folder(const std::string& dir);

    /// Absolute, since the application may change its working directory.
    [[nodiscard]] const std::string& path() const { return path_; }

    /// Throws std::runtime_error if it was restricted and is gone: a new one would be open to all users.
    void require_if_restricted() const;

private:
    std::string path_;
    bool restricted_;
};

}  // namespace deft::shm
