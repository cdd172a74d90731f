#include "shm/table/seat.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "shm/table/table_file.hpp"

namespace deft::shm {
namespace {

std::unique_ptr<Seat> seat_in(Mapping<Table> table, std::uint32_t index, FileIdentity file) {
    Slot& slot = table->slots[index];
    return std::make_unique<Seat>(Seat{std::move(table), index, slot, file, nullptr});
}

}  // namespace

std::unique_ptr<Seat> take_seat(const std::string& dir, std::string_view gpu_uuid) {
    const std::string path = ensure_table(dir, gpu_uuid);
    const OpenTable file(path, Access::write);
    // The lowest free slot, so dead members' slots are reused and scans stay short.
    for (std::uint32_t index = 0; index < slot_count; ++index) {
        if (file.try_lock_slot(index)) {
            return seat_in(file.map(), index, file.identity());
        }
    }
    throw std::runtime_error(
        fmt::format("{} is full, with {} processes; end some of them", path, slot_count));
}

std::unique_ptr<Seat> private_seat() {
    // Shared, like a file, since only then can a slot's page be mapped twice.
    void* address = ::mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(), "cannot map a table");
    }
    ::madvise(address, sizeof(Table), MADV_DONTFORK);
    Mapping<Table> table(static_cast<Table*>(address), Unmap{sizeof(Table)});
    restore(table->header.signature, table_format.signature);
    return seat_in(std::move(table), 0, {});
}

}  // namespace deft::shm
