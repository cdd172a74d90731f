#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shm/file/shared_file.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

/// A mapped table, and the slot in it that this process has locked.
struct LockedSlot {
    Mapping<Table> table;
    Slot slot;
    FileIdentity file;
    /// The one that it took over from. That stays mapped, since queued work and threads may still read it.
    std::unique_ptr<LockedSlot> earlier;

    [[nodiscard]] bool is_private() const { return file == FileIdentity{}; }
};

/// Creates the table if need be. Throws std::runtime_error with the cause and the fix.
std::unique_ptr<LockedSlot> lock_slot(const std::string& dir, std::string_view gpu_uuid);

/// In a table that no other process sees, for as long as the real one is out of reach. Throws
/// std::system_error.
std::unique_ptr<LockedSlot> private_slot();

}  // namespace deft::shm
