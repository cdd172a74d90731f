#include "policy/eviction.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "support/device.hpp"

namespace deft::policy {
namespace {

bool has_waited_longer(const Tenant& one, const Tenant& other) {
    return std::pair(one.since, one.id) < std::pair(other.since, other.id);
}

bool may_evict(const Tenant& asker, const Tenant& victim) {
    return victim.swaps &&
           (victim.priority < asker.priority || (victim.priority == asker.priority && asker.swaps));
}

bool is_unused(const Tenant& tenant, std::chrono::nanoseconds now) {
    return now - std::max(tenant.worked_at, tenant.since) >= idle_after;
}

/// Moving a GiB out and in takes about 0.1 s, so two busy equals lose a fifth of their time to it.
std::chrono::nanoseconds shortest_stay(std::uint64_t bytes) {
    const std::uint64_t ms = std::clamp<std::uint64_t>(bytes / (2 * mebibyte), 1'000, 10'000);
    return std::chrono::milliseconds(ms);
}

}  // namespace

std::uint64_t freeable_for(const Tenant& asker, std::span<const Tenant> others) {
    std::uint64_t bytes = 0;
    for (const Tenant& other : others) {
        bytes += may_evict(asker, other) ? other.offer : 0;
    }
    return bytes;
}

bool gives_way(const Tenant& victim, const Tenant& asker, std::uint64_t shortfall,
               std::chrono::nanoseconds now) {
    if (victim.offer == 0 || !may_evict(asker, victim)) {
        return false;
    }
    if (victim.priority < asker.priority) {
        return true;
    }
    if (victim.swapped) {
        return !asker.swapped || has_waited_longer(asker, victim);
    }
    return is_unused(victim, now) || now - victim.since >= shortest_stay(shortfall);
}

Eviction choose_victim(const Tenant& asker, std::span<const Tenant> others, std::uint64_t shortfall,
                       std::chrono::nanoseconds now) {
    if (freeable_for(asker, others) < std::max<std::uint64_t>(shortfall, 1)) {
        return {};
    }
    // The largest offer breaks a tie, so that as few as possible are stopped.
    const auto order = [now](const Tenant& tenant) {
        return std::tuple(!tenant.swapped, !tenant.swapped && !is_unused(tenant, now), tenant.priority,
                          ~tenant.offer, tenant.id);
    };
    const Tenant* first = nullptr;
    for (const Tenant& other : others) {
        if (gives_way(other, asker, shortfall, now) && (first == nullptr || order(other) < order(*first))) {
            first = &other;
        }
    }
    return first != nullptr ? Eviction{Eviction::When::now, first->id} : Eviction{Eviction::When::later};
}

std::uint64_t wanted_before(const Tenant& taker, std::span<const Tenant> others) {
    std::uint64_t bytes = 0;
    for (const Tenant& other : others) {
        const bool equal_goes_first =
            taker.swapped ? !other.swapped || has_waited_longer(other, taker) : other.swapped;
        if (other.priority > taker.priority || (other.priority == taker.priority && equal_goes_first)) {
            bytes += other.wanted;
        }
    }
    return bytes;
}

std::chrono::nanoseconds next_absence(std::chrono::nanoseconds previous, std::chrono::nanoseconds stayed,
                                      std::chrono::nanoseconds cost) {
    constexpr std::chrono::seconds longest{4};
    return stayed < 2 * cost ? std::clamp<std::chrono::nanoseconds>(2 * previous, shortest_absence, longest)
                             : shortest_absence;
}

std::uint64_t swap_unit(std::uint64_t device_bytes) {
    constexpr std::uint64_t page = 2 * mebibyte;
    return std::clamp<std::uint64_t>(device_bytes / 64 / page, 1, 128) * page;
}

}  // namespace deft::policy
