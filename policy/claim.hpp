// What a process asks of placement, and what it holds.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/device.hpp"
#include "support/quantities.hpp"

namespace deft::policy {

/// About what a context takes on a large GPU. The driver does not tell.
inline constexpr std::uint64_t room_for_a_context = 600 * mebibyte;

template <typename Number>
constexpr Number excess(Number amount, Number over) {
    return amount > over ? amount - over : 0;
}

struct Need {
    std::uint32_t count = 1;
    bool exclusive = false;
    int priority = 0;
    MemorySize memory{};          ///< On each device.
    MemorySize memory_ceiling{};  ///< Kept apart, since either may be a share of a device yet to be chosen.
    /// 0 unless it has borrowed from a parked holder, and then one more than that holder's.
    std::uint32_t borrowing_depth = 0;

    [[nodiscard]] std::uint64_t memory_on(std::uint64_t total) const {
        const std::uint64_t most = memory_ceiling.of(total);
        return most != 0 ? std::min(memory.of(total), most) : memory.of(total);
    }
};

/// Its own word, as seen from inside its namespaces.
struct Owner {
    std::uint32_t pid = 0;
    std::uint64_t pid_namespace = 0;
    std::uint32_t uid = 0;
    std::string name{};
    bool with_children = false;  ///< From `deft run`, so that other processes use it too.
    std::uint64_t account = 0;   ///< The one whose quota it counts against.
};

/// A reservation, or a place in the queue for one.
struct Claim {
    std::uint32_t id = 0;
    Owner owner{};
    Need need{};
    std::vector<DeviceKey> devices{};  ///< Those that it holds; in the queue, those that it may take.
    std::chrono::nanoseconds age{0};
    bool stopped = false;      ///< In the queue, and silent.
    std::uint32_t serial = 0;  ///< Tells it from all others, also once it has moved to another entry.
    /// Its processes tell how much they use. Those of release 0.1.0 do not, so nothing can be kept for them.
    bool counts_memory = false;
    std::optional<int> lends_above{};  ///< It is parked, and lends its devices to higher priorities.
    bool lent = false;                 ///< To the process that is choosing, for which it then takes no room.

    [[nodiscard]] bool covers(DeviceKey key) const {
        return std::find(devices.begin(), devices.end(), key) != devices.end();
    }
};

struct Claims {
    std::vector<Claim> holders;
    std::vector<Claim> queue;  ///< The earliest first.
};

constexpr bool is_urgent(int priority) {
    constexpr int normal = 50;
    return priority > normal;
}

}  // namespace deft::policy
