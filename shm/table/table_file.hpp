// The table as a file: its name, and the locks that tell which slots have a live owner.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "shm/file/shared_file.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

inline constexpr std::string_view table_suffix = ".table";
inline constexpr FileFormat table_format{{table_magic, table_version}, sizeof(Table)};

/// An open table of this version. Failures throw std::runtime_error, naming the cause and the fix.
class OpenTable {
public:
    OpenTable(std::string path, Access access) : file_(std::move(path), access, table_format) {}

    [[nodiscard]] Mapping<Table> map() const { return file_.map_as<Table>(Forks::excluded); }

    [[nodiscard]] FileIdentity identity() const { return file_.identity(); }

    [[nodiscard]] bool try_lock_slot(std::uint32_t slot) const {
        return file_.try_lock(control_offset(slot), Lock::sole);
    }
    [[nodiscard]] bool slot_has_owner(std::uint32_t slot) const {
        return file_.locked_by_another(control_offset(slot));
    }
    /// Its first byte stands for the right to change members from outside.
    [[nodiscard]] bool try_lock_for_changes() const { return file_.try_lock(0, Lock::sole); }

private:
    SharedFile file_;
};

/// It holds the version, so that releases with different tables can run side by side.
inline std::string table_file_name(std::string_view gpu_uuid) {
    return std::string(gpu_uuid).append(".v").append(std::to_string(table_version)).append(table_suffix);
}

/// Makes the folder and the GPU's table if they are missing, and returns the table's path.
inline std::string ensure_table(const std::string& dir, std::string_view gpu_uuid) {
    return ensure_file(dir, table_file_name(gpu_uuid), table_format);
}

}  // namespace deft::shm
