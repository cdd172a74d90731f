#include "shm/reservations/memory_ledger.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <utility>

#include "policy/claim.hpp"
#include "shm/file/clock.hpp"
#include "support/relaxed.hpp"

namespace deft::shm {
namespace {

constexpr FileFormat memory_ledger_format{{memory_ledger_magic, memory_ledger_version}, sizeof(MemoryLedger)};

/// Bounded, so that no sum of damaged words overflows.
std::uint64_t amount_in(const std::atomic<std::uint64_t>& word) {
    return std::min(word.load(), std::uint64_t{1} << 48U);
}

/// The amounts are read in the opposite order to that in which they are written, so that memory on its way
/// from one to another is never missed.
policy::MemoryUse use_in(const MemoryEntry& entry) {
    policy::MemoryUse use;
    use.moving = amount_in(entry.moving);
    use.wanted = amount_in(entry.wanted);
    use.resident = amount_in(entry.resident);
    use.overhead = amount_in(entry.overhead);
    use.charged = amount_in(entry.charged);
    use.presence = static_cast<policy::Presence>(entry.presence.load());
    use.borrows = entry.borrows.load() != 0;
    use.device = entry.device.load(relaxed);
    use.pid = entry.pid.load(relaxed);
    use.pid_namespace = entry.pid_namespace.load(relaxed);
    use.reservation = entry.reservation.load(relaxed);
    use.quota = entry.quota.load(relaxed);
    use.account = entry.account.load(relaxed);
    use.account_name = entry.account_name.load();
    return use;
}

/// With write access a dead owner's entry is vacated, or the next owner's lock would bring it back for a
/// while.
bool has_living_owner(const SharedFile& file, MemoryLedger& ledger, std::uint32_t index, Access access) {
    auto& word = ledger.entries[index].state;
    std::uint64_t state = word.load();
    if (state == 0 || file.locked_by_another(memory_entry_offset(index))) {
        return state != 0;
    }
    // A failed swap gives the state of whoever has come since.
    return access == Access::write && !word.compare_exchange_strong(state, 0) && state != 0;
}

std::vector<policy::MemoryUse> living_uses(const SharedFile& file, MemoryLedger& ledger, Access access) {
    std::vector<policy::MemoryUse> uses;
    const std::uint32_t used = std::min(ledger.header.entries_used.load(), memory_entry_count);
    for (std::uint32_t index = 0; index < used; ++index) {
        if (has_living_owner(file, ledger, index, access)) {
            uses.push_back(use_in(ledger.entries[index]));
        }
    }
    return uses;
}

}  // namespace

std::vector<policy::MemoryUse> read_memory_uses(const std::string& dir) {
    const std::string path = fmt::format("{}/{}", dir, memory_ledger_name);
    if (::access(path.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) {
        return {};
    }
    const SharedFile file(path, Access::read, memory_ledger_format);
    return living_uses(file, *file.map_as<MemoryLedger>(Forks::excluded), Access::read);
}

MemoryRecord::MemoryRecord(const std::string& dir, policy::MemoryUse use)
    : folder_(dir), own_(std::move(use)), state_(to_word(now())) {
    enter();
}

void MemoryRecord::enter() {
    folder_.require_if_restricted();
    path_ = ensure_file(folder_.path(), memory_ledger_name, memory_ledger_format);
    const SharedFile file(path_, Access::write, memory_ledger_format);
    auto ledger = file.map_as<MemoryLedger>(Forks::excluded);
    std::uint32_t index = 0;
    while (has_living_owner(file, *ledger, index, Access::write) ||
           !file.try_lock(memory_entry_offset(index), Lock::sole)) {
        if (++index == memory_entry_count) {
            throw std::runtime_error(
                fmt::format("{} is full, with {} entries; end some processes", path_, memory_entry_count));
        }
    }
    index_ = index;
    ledger_ = std::move(ledger);
    file_ = file.identity();
    write_all();
}

void MemoryRecord::write_amounts() const {
    MemoryEntry& entry = ledger_->entries[index_];
    entry.borrows.store(own_.borrows ? 1 : 0);
    entry.presence.store(static_cast<std::uint32_t>(own_.presence));
    entry.charged.store(own_.charged);
    entry.overhead.store(own_.overhead);
    entry.resident.store(own_.resident);
    entry.wanted.store(own_.wanted);
    entry.moving.store(own_.moving);
}

void MemoryRecord::write_all() const {
    MemoryEntry& entry = ledger_->entries[index_];
    entry.device.store(own_.device, relaxed);
    entry.pid.store(own_.pid, relaxed);
    entry.pid_namespace.store(own_.pid_namespace, relaxed);
    entry.reservation.store(own_.reservation, relaxed);
    entry.quota.store(own_.quota, relaxed);
    entry.account.store(own_.account, relaxed);
    entry.account_name.store(own_.account_name);
    write_amounts();
    std::uint32_t used = ledger_->header.entries_used.load();
    while (used <= index_ && !ledger_->header.entries_used.compare_exchange_weak(used, index_ + 1)) {
    }
    entry.state.store(state_);
}

void MemoryRecord::publish(const policy::MemoryUse& use) {
    const std::uint64_t moved =
        std::max(policy::excess(use.moving, own_.moving), policy::excess(own_.resident, use.resident));
    own_.borrows = use.borrows;
    own_.presence = use.presence;
    own_.charged = use.charged;
    own_.overhead = use.overhead;
    own_.resident = use.resident;
    own_.wanted = use.wanted;
    own_.moving = use.moving;
    write_amounts();
    ledger_->header.moved.fetch_add(moved);
}

void MemoryRecord::keep() {
    Signature& signature = ledger_->header.signature;
    // The look comes first, since a truncation shows only once the mapping is touched.
    const Condition condition = condition_of(signature, memory_ledger_format.signature);
    if (is_gone(path_, file_) || condition == Condition::other_version) {
        enter();
        return;
    }
    if (!reattach(ledger_.get(), path_, file_, memory_ledger_format)) {
        throw std::runtime_error(fmt::format("{} was truncated and cannot be repaired; remove it", path_));
    }
    write_all();
    restore(signature, memory_ledger_format.signature);
}

std::vector<policy::MemoryUse> MemoryRecord::look() {
    keep();
    // Opened afresh, so that no descriptor stays in the application.
    const SharedFile file(path_, Access::write, memory_ledger_format);
    return living_uses(file, *ledger_, Access::write);
}

}  // namespace deft::shm
