#include "shm/table/locked_slot.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "shm/file/page_view.hpp"
#include "shm/table/table_file.hpp"

namespace deft::shm {
namespace {

std::unique_ptr<LockedSlot> slot_in(Mapping<Table> table, std::uint32_t index, FileIdentity file) {
    const Slot slot = table->slot(index);
    return std::make_unique<LockedSlot>(LockedSlot{std::move(table), slot, file, nullptr});
}

}  // namespace

std::unique_ptr<LockedSlot> lock_slot(const std::string& dir, std::string_view gpu_uuid) {
    const std::string path = ensure_table(dir, gpu_uuid);
    const OpenTable file(path, Access::write);
    // The lowest free slot, so dead members' slots are reused and scans stay short.
    for (std::uint32_t index = 0; index < slot_count; ++index) {
        if (file.try_lock_slot(index)) {
            return slot_in(file.map(), index, file.identity());
        }
    }
    throw std::runtime_error(
        fmt::format("{} is full, with {} processes; end some of them", path, slot_count));
}

std::unique_ptr<LockedSlot> private_slot() {
    Mapping<Table> table(static_cast<Table*>(map_viewable_memory(sizeof(Table))), Unmap{sizeof(Table)});
    restore(table->header.signature, table_format.signature);
    return slot_in(std::move(table), 0, {});
}

}  // namespace deft::shm
