// Who gives up device memory for whom, from what the members of one GPU have published.
//
//   1. Only a member that allows swapping gives way: to a more urgent one, or to an equal that allows it too.
//   2. An equal gives way when it is idle, or once it has been resident for long enough to pay for the move.
//      Of equals that wait for their memory, the one that has waited longest gets it first.
//   3. Nobody is disturbed for a request that cannot be met anyway.
//   4. Those that are stopped already go first, then the idle, then the busy; of each, the lowest priority.
//   5. A member that is evicted again soon after its return stays away for longer.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "policy/demand.hpp"

namespace deft::policy {

/// A member, as far as memory goes.
struct Tenant {
    std::uint32_t id = 0;  ///< Breaks ties.
    int priority = 0;
    bool swaps = false;
    bool swapped = false;      ///< It is stopped, and some of its memory is on the host.
    std::uint64_t offer = 0;   ///< The bytes that it could give up now.
    std::uint64_t wanted = 0;  ///< The free bytes that it is about to take.
    /// When it became resident. If it is swapped, when a call began to wait, or `never`.
    std::chrono::nanoseconds since{0};
    std::chrono::nanoseconds worked_at{0};  ///< The present, while it has work.
};

struct Eviction {
    enum class When : std::uint8_t { impossible, later, now };

    When when = When::impossible;
    std::uint32_t victim = 0;  ///< Only for `now`.
};

/// A member without work for this long is idle.
inline constexpr std::chrono::milliseconds idle_after{100};

/// The shortest time for which a victim stays away, so that the room goes to the one who asked.
inline constexpr std::chrono::milliseconds shortest_absence{50};

/// All that `asker` could get, if it waited.
std::uint64_t freeable_for(const Tenant& asker, std::span<const Tenant> others);

/// Whether `victim` must move memory at this moment, for an `asker` that lacks `shortfall` bytes.
bool gives_way(const Tenant& victim, const Tenant& asker, std::uint64_t shortfall,
               std::chrono::nanoseconds now);

/// The one to ask next. If its offer is too small, the asker chooses again afterwards.
Eviction choose_victim(const Tenant& asker, std::span<const Tenant> others, std::uint64_t shortfall,
                       std::chrono::nanoseconds now);

/// The free bytes that `taker` must leave to others.
std::uint64_t wanted_before(const Tenant& taker, std::span<const Tenant> others);

/// How long a victim of a more urgent member stays away. It had `stayed` resident since its `previous`
/// absence, whose moves out and in had `cost` that much.
std::chrono::nanoseconds next_absence(std::chrono::nanoseconds previous, std::chrono::nanoseconds stayed,
                                      std::chrono::nanoseconds cost);

/// The unit in which memory moves on a device of that size. It is a multiple of 2 MiB.
std::uint64_t swap_unit(std::uint64_t device_bytes);

}  // namespace deft::policy
