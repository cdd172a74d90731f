// The table as a file: its name, its creation, and the locks that tell which slots have a live owner.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shm/layout.hpp"

namespace deft::shm {

inline constexpr std::string_view table_suffix = ".table";

struct Unmap {
    std::size_t size = 0;
    void operator()(void* address) const;
};

template <typename T>
using Mapping = std::unique_ptr<T, Unmap>;

enum class Access : std::uint8_t { read, write };

/// An open table of this version. Failures throw std::runtime_error, naming the cause and the fix.
class OpenTable {
public:
    OpenTable(std::string path, Access access);
    ~OpenTable();
    OpenTable(const OpenTable&) = delete;
    OpenTable& operator=(const OpenTable&) = delete;

    /// The mapping outlives this object, and keeps the locks taken through it. So a member holds no file
    /// descriptor that its application could close, and a forked child inherits neither mapping nor lock.
    [[nodiscard]] Mapping<Table> map() const;

    [[nodiscard]] bool try_lock_slot(std::uint32_t slot) const;
    [[nodiscard]] bool slot_has_owner(std::uint32_t slot) const;

private:
    void check_format() const;

    std::string path_;
    Access access_;
    int fd_;
};

/// Makes the folder and the GPU's table if they are missing, and returns the table's path. Each appears
/// complete or not at all, so there is no start-up lock.
std::string ensure_table(const std::string& dir, std::string_view gpu_uuid);

}  // namespace deft::shm
