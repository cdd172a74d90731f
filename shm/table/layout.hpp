// The table: one file for each GPU, mapped by every process that uses it.
//
// This header is the contract between processes, which may run different releases. A field may be added in
// reserved space if zero is a valid value for it. Any other change needs a new `table_version`.
//
// Any member may write anything here and may die at any instruction, so every field is one lock-free word,
// and no reader indexes or waits by a value without bounding it. Times are shm::now() in nanoseconds.
//
// Memory order: `slots_used`, `turn`, `status`, `ticket`, `gate` and `host_waiters` are sequentially
// consistent. Each party writes one of them and then reads another, and of two such parties at least one must
// see the other's write; acquire and release do not promise that. All other fields are relaxed: they are
// statistics or hints, or are published by a later write to `status` or `turn`.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "shm/file/fields.hpp"
#include "shm/table/notices.hpp"
#include "shm/table/statistics.hpp"

namespace deft::shm {

inline constexpr std::uint64_t table_magic = 0x4c42'4154'5446'4544;  // "DEFTTABL"
inline constexpr std::uint32_t table_version = 1;
inline constexpr std::uint32_t slot_count = 1024;

/// All that decides a member's rank, in one word so that it changes in one step.
struct Status {
    static constexpr std::uint64_t priority_mask = 0xff;
    static constexpr std::uint64_t member_bit = 1U << 8U;
    static constexpr std::uint64_t active_bit = 1U << 9U;
    static constexpr std::uint64_t lenient_bit = 1U << 10U;  ///< Active, but it holds no lower priority.
    /// The owner keeps its `ticket` true. One of an earlier release may have inherited a stale one.
    static constexpr std::uint64_t rotates_bit = 1U << 11U;
    static constexpr std::uint64_t parked_bit = 1U << 12U;     ///< It has handed its device memory back.
    static constexpr std::uint64_t restoring_bit = 1U << 13U;  ///< Parked, and about to take it again.
    static constexpr unsigned generation_shift = 32;

    std::uint64_t word = 0;

    [[nodiscard]] int priority() const { return static_cast<int>(word & priority_mask); }
    [[nodiscard]] bool member() const { return (word & member_bit) != 0; }
    [[nodiscard]] bool active() const { return (word & active_bit) != 0; }
    [[nodiscard]] bool lenient() const { return (word & lenient_bit) != 0; }
    [[nodiscard]] bool rotates() const { return (word & rotates_bit) != 0; }
    [[nodiscard]] bool parked() const { return (word & parked_bit) != 0; }
    [[nodiscard]] bool restoring() const { return (word & restoring_bit) != 0; }
    /// Counts the slot's owners, so that a slot and a generation name one process.
    [[nodiscard]] std::uint32_t generation() const {
        return static_cast<std::uint32_t>(word >> generation_shift);
    }
    [[nodiscard]] Status with_priority(int priority) const {
        return {(word & ~priority_mask) | (static_cast<std::uint64_t>(priority) & priority_mask)};
    }
};

/// A member's standing, derived from everyone's status. The bits above the flags count the writes.
struct Gate {
    static constexpr std::uint32_t open_bit = 1;  ///< The bit that the GPU waits for.
    static constexpr std::uint32_t outranked_bit = 2;
    static constexpr std::uint32_t outranks_bit = 4;
    static constexpr std::uint32_t waits_in_line_bit = 8;  ///< Closed, but only for an equal in a crowd.
    static constexpr std::uint32_t flag_mask = 0xf;

    std::uint32_t word = 0;

    [[nodiscard]] bool open() const { return (word & open_bit) != 0; }
    [[nodiscard]] bool waits_in_line() const { return (word & waits_in_line_bit) != 0; }
    /// Closed for a more urgent process.
    [[nodiscard]] bool held() const { return !open() && !waits_in_line(); }
    [[nodiscard]] bool outranked() const { return (word & outranked_bit) != 0; }
    [[nodiscard]] bool outranks() const { return (word & outranks_bit) != 0; }
    [[nodiscard]] Gate next(std::uint32_t flags) const { return {((word | flag_mask) + 1) | flags}; }
};

/// The latest minimum-share turn: when it began, and who has it if it has not ended.
struct Turn {
    static constexpr unsigned owner_bits = 11;
    static constexpr std::uint64_t owner_mask = (1U << owner_bits) - 1;

    std::uint64_t word = 0;

    static Turn begin(std::uint32_t slot, std::chrono::nanoseconds now) {
        const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
        return {(static_cast<std::uint64_t>(micros) << owner_bits) | (slot + 1)};
    }
    [[nodiscard]] Turn ended() const { return {word & ~owner_mask}; }
    [[nodiscard]] bool running() const { return (word & owner_mask) != 0; }
    [[nodiscard]] bool belongs_to(std::uint32_t slot) const { return (word & owner_mask) == slot + 1; }
    [[nodiscard]] std::uint64_t start_ns() const { return (word >> owner_bits) * 1000; }
};

/// One process on one GPU. Slots never move. The owner is whoever holds the file lock on the slot's first
/// byte, which the kernel drops when the process ends.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each group of fields has its own cache line.
struct alignas(cache_line) Slot {
    // Read by everyone who settles gates.
    std::atomic<std::uint64_t> status;          ///< A Status. Owner; `deft set` changes the priority.
    std::atomic<std::uint64_t> heartbeat;       ///< Owner.
    std::atomic<std::uint64_t> active_since;    ///< Owner: the start of the latest burst.
    std::atomic<std::uint64_t> turn_wanted_at;  ///< Owner: since when it is owed a turn, or 0.
    std::atomic<std::uint32_t> min_share_ppm;   ///< Owner, when joining.
    std::atomic<std::uint32_t> deadline_us;     ///< Owner, who then settles all gates: for a burst, or 0.
    std::atomic<std::uint64_t> due_at;  ///< Owner, who then settles its equals' gates: the burst's deadline.
    /// Its place in line, a time, or 0. Owner; an equal that waits moves it to the back. See rotation.hpp.
    std::atomic<std::uint64_t> ticket;

    alignas(cache_line) std::atomic<std::uint32_t> gate;  ///< A Gate. Anyone, through settle_gates().
    std::atomic<std::uint32_t> host_waiters;              ///< Owner: its threads asleep on `gate`.
    std::atomic<std::uint64_t> closed_at;  ///< Whoever leaves the gate held; zeroed when it is freed.
    std::atomic<std::uint64_t> held_ns;    ///< Whoever frees the gate.
    HoldLog holds;                         ///< The same.

    /// Predicted GPU time of the work that has finished, wrapping. The owner's GPU, or the owner in sync
    /// mode.
    alignas(cache_line) std::atomic<std::uint32_t> work_done_us;
    std::atomic<std::uint32_t> graph_done_us;  ///< The owner's GPU: more of it, within the running graph.

    // Written by the owner as it runs, and read only by tools.
    alignas(cache_line) std::atomic<std::uint64_t> launches;
    std::atomic<std::uint64_t> graph_launches;
    std::atomic<std::uint64_t> copies;
    std::atomic<std::uint64_t> points;
    std::atomic<std::uint64_t> bursts;
    std::atomic<std::uint64_t> anticipated;
    std::atomic<std::uint32_t> sync_mode;
    std::atomic<std::uint32_t> graph_limit;  ///< The latest GraphLimit that a launch met.
    std::atomic<std::uint64_t> gated_graph_launches;

    // Written by the owner before it sets the member bit, and read only by tools.
    alignas(cache_line) std::atomic<std::uint64_t> pid_namespace;
    std::atomic<std::uint32_t> pid;
    std::atomic<std::uint32_t> uid;
    Text<176> name;

    // notices.hpp names their writers.
    Notice<Tuning, 16> tuning;
    Notice<DemandNotice, 16> demand;
    Notice<Forecast, 16> forecast;
    Text<128> obstacle;  ///< The owner's planner.

    std::atomic<std::uint64_t> seen_active;  ///< Owner: when it joined, then each heartbeat within a burst.
    std::atomic<std::uint32_t> parked_mib;  ///< Owner, before it sets the parked bit: the room that it needs.

    Notice<UsageNotice, 3> usage;  ///< The owner's planner.
    BurstHistogram burst_lengths;  ///< Owner, at the end of each burst.

    std::array<std::byte, 48> reserved;
};

struct alignas(cache_line) Header {
    Signature signature;
    std::atomic<std::uint32_t> slots_used;  ///< Joiners raise it: no slot from here on ever had an owner.

    alignas(cache_line) std::atomic<std::uint64_t> turn;  ///< A Turn. Whoever begins or ends one.
    std::atomic<std::uint32_t> turn_charge_us;            ///< The turn's owner, before it ends the turn.

    std::array<std::byte, 4020> reserved;
};

struct Table {
    Header header;
    std::array<Slot, slot_count> slots;

    [[nodiscard]] std::uint32_t slots_used() const {
        const std::uint32_t used = header.slots_used.load();
        return used < slot_count ? used : slot_count;
    }
};

static_assert(sizeof(Header) == 4096 && sizeof(Slot) == 1024, "a slot must not straddle a page");
static_assert(offsetof(Slot, work_done_us) == 2 * cache_line, "released fields must not move");
static_assert(slot_count <= Turn::owner_mask);

constexpr std::size_t slot_offset(std::uint32_t index) {
    return offsetof(Table, slots) + index * sizeof(Slot);
}

}  // namespace deft::shm
