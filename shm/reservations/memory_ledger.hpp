// Who uses how much memory. Failures throw std::runtime_error, naming the cause and the fix.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/memory_use.hpp"
#include "shm/file/shared_file.hpp"
#include "shm/reservations/memory_ledger_layout.hpp"

namespace deft::shm {

inline constexpr std::string_view memory_ledger_name = "memory.ledger";

/// Those of living processes. Needs only read access, and creates nothing.
std::vector<policy::MemoryUse> read_memory_uses(const std::string& dir);

/// This process's entry for one device. It ends with this object, or with the process. For one thread at a
/// time, which must have SIGBUS unblocked.
class MemoryRecord {
public:
    /// Creates the file if need be.
    MemoryRecord(const std::string& dir, policy::MemoryUse use);

    /// Of `use` it takes only what may change: the amounts, `presence` and `borrows`. It makes no system
    /// call.
    void publish(const policy::MemoryUse& use);

    /// Writes the entry again, also into a file that has been overwritten, truncated, deleted or replaced.
    void keep();

    /// The entries of living processes, this one included, after keep().
    std::vector<policy::MemoryUse> look();

    /// MemoryLedgerHeader::moved.
    [[nodiscard]] std::uint64_t moved() const { return ledger_->header.moved.load(); }

private:
    void enter();
    void write_amounts() const;
    void write_all() const;

    Folder folder_;
    std::string path_;
    policy::MemoryUse own_;  ///< No damage to the file reaches it.
    std::uint64_t state_;
    std::uint32_t index_ = 0;
    Mapping<MemoryLedger> ledger_;
    FileIdentity file_;
};

}  // namespace deft::shm
