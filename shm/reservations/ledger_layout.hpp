// The ledger: one file for all devices, with the reservations and the queue.
//
// Processes of different releases share it. A field may be added in reserved space if zero is a valid value
// for it, and any other change needs a new `ledger_version`. Any process may write anything here and may die
// at any instruction, so every field is one lock-free word, and no reader indexes by a value without bounding
// it.
//
// There is no lock to wait for. A process reads the ledger, chooses, writes the choice into its own entry as
// a proposal, and swaps `latest` from the value that it read first to one that names the proposal. That swap
// is the reservation, and it fails if anyone else has reserved meanwhile. Whoever reads `latest` next marks
// the proposal as held, so nothing depends on its owner running on.
//
// Memory order: `latest`, `entries_used` and `state` are sequentially consistent, so whoever reads a value of
// `latest` finds every earlier reservation. The others are relaxed: a later write to `state` publishes them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "shm/file/fields.hpp"

namespace deft::shm {

inline constexpr std::uint64_t ledger_magic = 0x5247'444c'5446'4544;  // "DEFTLDGR"
inline constexpr std::uint32_t ledger_version = 1;
inline constexpr std::uint32_t entry_count = 1024;

enum class Stage : std::uint8_t { vacant, choosing, proposed, held };

struct EntryState {
    static constexpr std::uint64_t stage_mask = 3;
    static constexpr std::uint64_t stamp_mask = 0xffff'fffc;

    std::uint64_t word = 0;

    /// The stamp is a proposal's number; once it is held, each process that joins changes it.
    static EntryState of(std::uint32_t generation, Stage stage, std::uint64_t stamp = 0) {
        return {(std::uint64_t{generation} << 32U) | ((stamp << 2U) & stamp_mask) |
                static_cast<std::uint64_t>(stage)};
    }
    [[nodiscard]] Stage stage() const { return static_cast<Stage>(word & stage_mask); }
    [[nodiscard]] std::uint64_t stamp() const { return (word & stamp_mask) >> 2U; }
    /// Tells an entry's owners apart.
    [[nodiscard]] std::uint32_t generation() const { return static_cast<std::uint32_t>(word >> 32U); }
};

/// The latest reservation: its number and its entry.
struct Commit {
    std::uint64_t word = 0;

    [[nodiscard]] std::uint64_t number() const { return word / entry_count; }
    [[nodiscard]] std::uint32_t entry() const { return word % entry_count; }
    [[nodiscard]] Commit next(std::uint32_t entry) const { return {(number() + 1) * entry_count + entry}; }
};

template <std::size_t Size>
struct KeyList {
    std::atomic<std::uint64_t> count;
    std::array<std::atomic<std::uint64_t>, Size> keys;
};

struct StoredSize {
    std::atomic<std::uint64_t> bytes;
    std::atomic<std::uint64_t> ppm;
};

/// One claim. It lives while anyone has a file lock on its first byte. Its owner writes every field.
struct alignas(cache_line) LedgerEntry {
    /// An EntryState. Also anyone, to mark the latest proposal as held, to join, or to vacate it once dead.
    std::atomic<std::uint64_t> state;
    std::atomic<std::uint64_t> arrival;    ///< Its number in the order of joining the queue, or 0.
    std::atomic<std::uint64_t> heartbeat;  ///< While it is in the queue.
    std::atomic<std::uint64_t> since;      ///< When it began to wait, or to hold.

    std::atomic<std::uint64_t> pid_namespace;
    std::atomic<std::uint32_t> pid;
    std::atomic<std::uint32_t> uid;
    std::atomic<std::uint32_t> with_children;
    Text<108> name;

    std::atomic<std::uint32_t> count;
    std::atomic<std::uint16_t> exclusive;
    std::atomic<std::uint16_t> priority;
    StoredSize memory;
    StoredSize memory_ceiling;
    KeyList<128> allowed;
    KeyList<64> chosen;

    /// The owner's generation, if the next two are its own. Release 0.1.0 leaves all three as they were.
    std::atomic<std::uint32_t> extended_for;
    std::atomic<std::uint32_t> borrowing_depth;
    std::atomic<std::uint64_t> account;

    std::array<std::byte, 280> reserved;
};

struct alignas(cache_line) LedgerHeader {
    Signature signature;
    std::atomic<std::uint64_t> latest;    ///< A Commit. Whoever reserves.
    std::atomic<std::uint64_t> arrivals;  ///< Whoever joins the queue. Relaxed: it only counts.
    std::atomic<std::uint32_t>
        entries_used;  ///< Newcomers raise it: no entry from here on ever had an owner.
    std::array<std::byte, 4> padding;
    /// A time, or 0. The first claimant to find 0 sets it, before it takes a lock. Sequentially consistent,
    /// so that the next claimant finds the `loss_seen` that the first has written.
    std::atomic<std::uint64_t> first_used;
    /// A time, or 0. Whoever finds that living processes have lost their entries. Relaxed: it publishes
    /// nothing else.
    std::atomic<std::uint64_t> loss_seen;

    std::array<std::byte, 4040> reserved;
};

struct Ledger {
    LedgerHeader header;
    std::array<LedgerEntry, entry_count> entries;
};

static_assert(sizeof(LedgerHeader) == 4096 && sizeof(LedgerEntry) == 2048);

constexpr std::size_t entry_offset(std::uint32_t index) {
    return offsetof(Ledger, entries) + index * sizeof(LedgerEntry);
}

}  // namespace deft::shm
