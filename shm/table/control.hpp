// The control words: all that scheduling reads of a member. They are part of the table's layout.
//
// Memory order: every word that the arbiter reads, and `gate` and `host_waiters`, is sequentially consistent.
// A member writes one of them and then reads another, and of two such members at least one must see the
// other's write; acquire and release do not promise that. The others are relaxed: they are hints, or are
// published by a later write to `status`.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "policy/arbiter.hpp"
#include "shm/file/fields.hpp"
#include "shm/table/swap_words.hpp"

namespace deft::shm {

/// A member's priority and flags, in one word so that they change in one step.
struct Status {
    static constexpr std::uint64_t priority_mask = 0xff;
    static constexpr std::uint64_t member = 1U << 8U;
    /// From a burst's first submission to its end, short gaps included. Only the waits of such a member
    /// count.
    static constexpr std::uint64_t in_burst = 1U << 9U;
    static constexpr std::uint64_t parked = 1U << 10U;     ///< It has handed its device memory back.
    static constexpr std::uint64_t restoring = 1U << 11U;  ///< Parked, and about to take it again.
    // policy::Contender explains these.
    static constexpr std::uint64_t has_work = 1U << 12U;
    static constexpr std::uint64_t yields = 1U << 13U;
    static constexpr std::uint64_t has_deadline = 1U << 14U;
    static constexpr std::uint64_t over_share = 1U << 15U;
    static constexpr std::uint64_t spans_gpus = 1U << 16U;
    static constexpr std::uint64_t wants_shares = 1U << 17U;
    static constexpr std::uint64_t runs_beside = 1U << 18U;
    static constexpr std::uint64_t has_min_share = 1U << 19U;
    static constexpr std::uint64_t finishes_soon = 1U << 20U;
    static constexpr std::uint64_t leaves_gaps = 1U << 21U;
    static constexpr std::uint64_t keeps_slice = 1U << 22U;
    static constexpr std::uint64_t paused = 1U << 23U;
    static constexpr std::uint64_t ends_slice = 1U << 24U;
    static constexpr std::uint64_t observes = 1U << 25U;
    static constexpr std::uint64_t in_collective = 1U << 26U;  ///< policy::CatchUp::own_streams.
    static constexpr std::uint64_t awaited = 1U << 27U;        ///< policy::CatchUp::for_peer.
    static constexpr std::uint64_t drains = 1U << 28U;
    // policy::Tenant explains these.
    static constexpr std::uint64_t wants_room = 1U << 29U;
    static constexpr std::uint64_t swapped = 1U << 30U;
    static constexpr std::uint64_t swaps = 1U << 31U;
    static constexpr unsigned generation_shift = 32;

    std::uint64_t word = 0;

    [[nodiscard]] int priority() const { return static_cast<int>(word & priority_mask); }
    [[nodiscard]] bool is(std::uint64_t flag) const { return (word & flag) != 0; }
    [[nodiscard]] bool asleep() const { return is(parked) && !is(restoring); }
    /// Counts the slot's owners, so that a slot and a generation name one process.
    [[nodiscard]] std::uint32_t generation() const {
        return static_cast<std::uint32_t>(word >> generation_shift);
    }
    [[nodiscard]] Status with_priority(int priority) const {
        return {(word & ~priority_mask) | (static_cast<std::uint64_t>(priority) & priority_mask)};
    }
};

/// The arbiter's verdict for a member. The bits above the flags count the writes.
struct Gate {
    static constexpr std::uint32_t open_bit = 1;  ///< The bit that the GPU waits for.
    static constexpr std::uint32_t outranked_bit = 2;
    static constexpr std::uint32_t outranks_bit = 4;
    static constexpr std::uint32_t has_slice_bit = 8;
    static constexpr unsigned wait_shift = 4;
    static constexpr std::uint32_t catch_up_bit = 0x80;  ///< Opens all gates but those behind a collective.
    static constexpr std::uint32_t flag_mask = 0xff;

    std::uint32_t word = 0;

    [[nodiscard]] bool open() const { return (word & open_bit) != 0; }
    [[nodiscard]] bool outranked() const { return (word & outranked_bit) != 0; }
    [[nodiscard]] bool outranks() const { return (word & outranks_bit) != 0; }
    [[nodiscard]] bool has_slice() const { return (word & has_slice_bit) != 0; }
    [[nodiscard]] policy::Wait wait() const {
        return std::min(static_cast<policy::Wait>((word >> wait_shift) & 7U), policy::Wait::for_resume);
    }
    /// Closed for a more urgent process, and not merely for an equal's slice.
    [[nodiscard]] bool held() const {
        return wait() == policy::Wait::for_priority || wait() == policy::Wait::for_deadline;
    }

    [[nodiscard]] Gate next(const policy::Verdict& verdict) const {
        const bool opens = verdict.wait == policy::Wait::none || verdict.stands_by ||
                           verdict.catch_up == policy::CatchUp::for_peer;
        return {((word | flag_mask) + 1) | (opens ? open_bit : 0) |
                (verdict.catch_up == policy::CatchUp::own_streams ? catch_up_bit : 0) |
                (verdict.outranked ? outranked_bit : 0) | (verdict.outranks ? outranks_bit : 0) |
                (verdict.has_slice ? has_slice_bit : 0) |
                static_cast<std::uint32_t>(verdict.wait) << wait_shift};
    }
};

/// The owner is whoever holds the file lock on its first byte, which the kernel drops when the process ends.
struct alignas(cache_line) Control {
    // What the arbiter reads. policy::Contender explains each.
    std::atomic<std::uint64_t> status;        ///< A Status. Owner; `deft set` changes the priority.
    std::atomic<std::uint64_t> heartbeat;     ///< Owner's watchdog.
    std::atomic<std::uint64_t> demand_from;   ///< Owner's work tracker.
    std::atomic<std::uint64_t> demand_until;  ///< The same.
    std::atomic<std::uint64_t> due_at;        ///< The same.
    std::atomic<std::uint64_t> virtual_time;  ///< Owner.
    std::atomic<std::uint64_t> owed_since;    ///< Owner's watchdog.
    std::atomic<std::uint64_t> rest_until;    ///< The same.

    // What the other members keep their books by. The owner writes them when it joins, unless noted.
    alignas(cache_line) std::atomic<std::uint64_t> job;     ///< Equal for a command and all its descendants.
    std::atomic<std::uint64_t> account;                     ///< Equal for those who are counted together.
    std::atomic<std::uint32_t> account_weight_thousandths;  ///< Its watchdog too, from its Terms.
    std::atomic<std::uint32_t> weight_thousandths;          ///< The same.
    std::atomic<std::uint32_t> min_share_ppm;
    std::atomic<std::uint32_t> parked_mib;   ///< Owner, before it says `parked`: the room that it needs.
    std::atomic<std::uint64_t> burst_since;  ///< Owner's work tracker: the start of the latest burst.
    std::atomic<std::uint64_t> worked_at;    ///< Owner: when it joined, then each heartbeat within a burst.

    alignas(cache_line) std::atomic<std::uint32_t> gate;  ///< A Gate. Anyone, as gates.hpp describes.
    std::atomic<std::uint32_t> host_waiters;              ///< Owner: its threads asleep on `gate`.
    std::atomic<std::uint32_t> doorbell;                  ///< Anyone: changed to wake the owner's watchdog.
    std::atomic<std::uint64_t> closed_at;  ///< Whoever closes the gate; zeroed by whoever opens it.
    std::array<std::atomic<std::uint64_t>, 5> waited_ns;  ///< By wait_index(). Whoever opens the gate.

    // policy/compute_limit.hpp explains these two times, which are 0 without such a limit. The owner's
    // watchdog writes them. All who share a limit pay into the word of the first of them, and hand round the
    // result.
    alignas(cache_line) std::atomic<std::uint64_t> job_paid_until;
    std::atomic<std::uint64_t> account_paid_until;
    std::atomic<std::uint64_t> limited_account;  ///< Owner: whose limit the second is.
    std::atomic<std::uint32_t> has_collectives;  ///< Owner's watchdog: it has kernels that wait for a peer.
    std::atomic<std::uint32_t> wakes_when_held;  ///< The same: whoever holds it must wake that thread.
    SwapWords swap;
};

/// For any reason but `none`.
constexpr std::size_t wait_index(policy::Wait reason) {
    return static_cast<std::size_t>(reason) - 1;
}

static_assert(sizeof(Control) == 256, "a gate must not straddle a page");

}  // namespace deft::shm
