// The memory ledger: one file for all devices, with an entry for each process and device where a quota or a
// reservation matters. The rules for changing it are those of ledger_layout.hpp.
//
// There is no lock to wait for. A process first writes what it is about to do into its own entry, and then
// reads the others'. Of two that collide, at least one sees the other, and steps back.
//
// Memory order: that needs the amounts, `state`, `presence`, `borrows` and the header to be sequentially
// consistent. The others are relaxed: a later write to `state` publishes them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "shm/file/fields.hpp"

namespace deft::shm {

inline constexpr std::uint64_t memory_ledger_magic = 0x594d'454d'5446'4544;  // "DEFTMEMY"
inline constexpr std::uint32_t memory_ledger_version = 1;
inline constexpr std::uint32_t memory_entry_count = 4096;

/// It lives while anyone has a file lock on its first byte. Its owner writes every field, and
/// policy::MemoryUse explains them.
struct alignas(cache_line) MemoryEntry {
    /// 0 while it is vacant, and another number for each owner. Also anyone, to vacate it once dead.
    std::atomic<std::uint64_t> state;
    std::atomic<std::uint64_t> charged;
    std::atomic<std::uint64_t> wanted;
    std::atomic<std::uint64_t> resident;
    std::atomic<std::uint64_t> moving;
    std::atomic<std::uint64_t> overhead;
    std::atomic<std::uint32_t> presence;
    std::atomic<std::uint32_t> borrows;

    std::atomic<std::uint64_t> device;
    std::atomic<std::uint64_t> pid_namespace;
    std::atomic<std::uint32_t> pid;
    std::atomic<std::uint32_t> reservation;
    std::atomic<std::uint64_t> quota;
    std::atomic<std::uint64_t> account;
    Text<96> account_name;

    std::array<std::byte, 64> reserved;
};

struct alignas(cache_line) MemoryLedgerHeader {
    Signature signature;
    /// Each owner adds what it adds to `moving` or takes from `resident`, after it has done so. A reader can
    /// then tell how much has changed since it read the entries. It wraps.
    std::atomic<std::uint64_t> moved;
    /// Newcomers raise it: no entry from here on ever had an owner.
    std::atomic<std::uint32_t> entries_used;

    std::array<std::byte, 4068> reserved;
};

struct MemoryLedger {
    MemoryLedgerHeader header;
    std::array<MemoryEntry, memory_entry_count> entries;
};

static_assert(sizeof(MemoryLedgerHeader) == 4096 && sizeof(MemoryEntry) == 256);

constexpr std::size_t memory_entry_offset(std::uint32_t index) {
    return offsetof(MemoryLedger, entries) + index * sizeof(MemoryEntry);
}

}  // namespace deft::shm
