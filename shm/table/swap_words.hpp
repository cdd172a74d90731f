// The words by which members make room for each other. Part of the table's layout; room.hpp has the protocol.
#pragma once

#include <atomic>
#include <cstdint>

#include "shm/file/fields.hpp"

namespace deft::shm {

/// Sequentially consistent, like the other control words. policy::Tenant explains what they stand for.
struct SwapWords {
    std::atomic<std::uint32_t> wanted_mib;   ///< Owner, before it says `wants_room`.
    std::atomic<std::uint32_t> asked;        ///< The same: the slot of the member that it asks, plus one.
    std::atomic<std::uint32_t> rings;        ///< Anyone: advanced to make the owner look at who asks it.
    std::atomic<std::uint32_t> answered;     ///< Owner: the value of `rings` before its last finished look.
    std::atomic<std::uint32_t> movable_mib;  ///< Owner: what is on the device, and may be evicted.
    std::atomic<std::uint32_t> most_mib;     ///< Owner: the most that it can move just now.
    std::atomic<std::uint64_t> since;        ///< Owner.

    void clear() {
        for (auto* word : {&wanted_mib, &asked, &rings, &answered, &movable_mib, &most_mib}) {
            word->store(0);
        }
        since.store(0);
    }
};

/// Why some of a member's memory cannot move. The table holds these numbers.
enum class Anchor : std::uint8_t { none, shared, pool, bypass };

/// For the tools. The owner writes all of it. Relaxed: each word makes sense by itself.
struct SwapStatistics {
    std::atomic<std::uint32_t> resident_mib;
    std::atomic<std::uint32_t> swapped_mib;
    std::atomic<std::uint32_t> anchored_mib;  ///< As far as it is known.
    std::atomic<std::uint32_t> anchor;        ///< An Anchor.
    std::atomic<std::uint32_t> evictions;     ///< How often it has been stopped to make room.
    // The member that it last made room for.
    std::atomic<std::uint32_t> for_pid;
    Text<32> for_name;

    std::atomic<std::uint64_t> moved_mib;  ///< To the host, in all.

    void clear() {
        for (auto* word : {&resident_mib, &swapped_mib, &anchored_mib, &anchor, &evictions, &for_pid}) {
            word->store(0, std::memory_order_relaxed);
        }
        moved_mib.store(0, std::memory_order_relaxed);
        for_name.store({});
    }
};

}  // namespace deft::shm
