#include "policy/placement.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace deft::policy {
namespace {

/// Memory cannot be promised on a device of unknown size.
bool large_enough(const Device& device, const Need& need) {
    const auto& memory = device.capacity();
    return memory ? need.memory_on(memory->total) <= memory->total : need.memory == MemorySize{};
}

/// The first `count` devices, or none if there are too few. CUDA shows a process only one compute instance of
/// each GPU instance, so the others are skipped.
Selection first_of(std::span<const Device> devices, const Selection& ranked, std::uint32_t count) {
    Selection taken;
    for (const std::size_t i : ranked) {
        if (taken.size() < count && std::none_of(taken.begin(), taken.end(), [&](std::size_t other) {
                return devices[i].shares_memory_with(devices[other]);
            })) {
            taken.push_back(i);
        }
    }
    return taken.size() == count ? taken : Selection{};
}

/// Works out what is left of the devices after each claim in the queue has taken its part.
class Allotment {
public:
    Allotment(std::span<const Device> devices, std::vector<Occupancy> occupancies)
        : devices_(devices), occupancies_(std::move(occupancies)), kept_(devices.size()) {}

    [[nodiscard]] Selection best(Selection allowed, const Need& need) const {
        std::erase_if(allowed, [&](std::size_t i) { return !fits(i, need); });
        std::stable_sort(allowed.begin(), allowed.end(),
                         [&](std::size_t a, std::size_t b) { return rank(a, need) < rank(b, need); });
        return first_of(devices_, allowed, need.count);
    }

    void serve(const Claim& waiter) {
        Selection allowed;
        for (std::size_t i = 0; i < devices_.size(); ++i) {
            if (!kept_[i] && waiter.covers(devices_[i].key()) && large_enough(devices_[i], waiter.need)) {
                allowed.push_back(i);
            }
        }
        const Selection chosen = best(allowed, waiter.need);
        for (const std::size_t i : chosen) {
            occupy(i, waiter.need);
        }
        if (chosen.empty()) {
            // Later claims are kept off the devices that are likeliest to come free for it. One that is held
            // exclusively admits nobody anyway, and one with a process outside Deft may never drain.
            const auto prospect = [&](std::size_t i) {
                const Occupancy& occupancy = occupancies_[i];
                return std::tuple(occupancy.foreign != 0 || occupancy.unseen, occupancy.exclusive,
                                  occupancy.load());
            };
            std::stable_sort(allowed.begin(), allowed.end(),
                             [&](std::size_t a, std::size_t b) { return prospect(a) < prospect(b); });
            for (std::size_t i = 0; i < allowed.size() && i < waiter.need.count; ++i) {
                kept_[allowed[i]] = true;
            }
        }
    }

private:
    using Rank = std::tuple<bool, bool, std::uint32_t, std::uint32_t, std::uint32_t, bool, std::uint32_t,
                            std::uint64_t>;

    [[nodiscard]] bool fits(std::size_t i, const Need& need) const {
        const Occupancy& occupancy = occupancies_[i];
        if (kept_[i] || occupancy.exclusive || !large_enough(devices_[i], need) ||
            ((need.exclusive || devices_[i].single_process) && occupancy.load() != 0)) {
            return false;
        }
        // The driver keeps some of the total, and yet a request for that many bytes must fit an empty device.
        const std::uint64_t request = request_on(devices_[i], need);
        const std::uint64_t nearly_all = nearly_all_of(devices_[i].capacity().value_or(DeviceMemory{}).total);
        return has_room(i, occupancy.load() == 0 ? std::min(request, nearly_all) : request);
    }

    [[nodiscard]] bool has_room(std::size_t i, std::uint64_t bytes) const {
        return room_on(devices_[i], occupancies_[i]).value_or(bytes) >= bytes;
    }

    /// Lower is better.
    [[nodiscard]] Rank rank(std::size_t i, const Need& need) const {
        const Device& device = devices_[i];
        const Occupancy& occupancy = occupancies_[i];
        constexpr std::uint32_t noise_percent = 10;
        return {!has_room(i, room_for_a_context),
                occupancy.lent,
                is_urgent(need.priority) ? occupancy.urgent : 0,
                occupancy.load(),
                occupancy.urgent,
                !device.memory && !device.processes,  // It may only look free.
                device.utilization.value_or(0) / noise_percent,
                ~(room_on(device, occupancy).value_or(0) / room_for_a_context)};
    }

    void occupy(std::size_t i, const Need& need) {
        ++occupancies_[i].holders;
        occupancies_[i].urgent += is_urgent(need.priority) ? 1U : 0U;
        occupancies_[i].exclusive = need.exclusive;
        for (std::size_t other = 0; other < devices_.size(); ++other) {
            if (devices_[i].shares_memory_with(devices_[other])) {
                occupancies_[other].promised += request_on(devices_[i], need);
            }
        }
    }

    std::span<const Device> devices_;
    std::vector<Occupancy> occupancies_;
    std::vector<bool> kept_;  ///< For an earlier claim that must go on waiting.
};

}  // namespace

bool can_ever_fit(std::span<const Device> devices, const Selection& allowed, const Need& need) {
    Selection large = allowed;
    std::erase_if(large, [&](std::size_t i) { return !large_enough(devices[i], need); });
    return !first_of(devices, large, need.count).empty();
}

Selection choose(std::span<const Device> devices, std::vector<Occupancy> occupancies,
                 const Selection& allowed, const Need& need, std::span<const Claim> ahead) {
    Allotment allotment(devices, std::move(occupancies));
    for (const Claim& waiter : ahead) {
        if (!waiter.stopped) {
            allotment.serve(waiter);
        }
    }
    const Selection best = allotment.best(allowed, need);
    Selection chosen = allowed;
    std::erase_if(chosen,
                  [&](std::size_t i) { return std::find(best.begin(), best.end(), i) == best.end(); });
    return chosen;
}

std::uint32_t exclusive_devices_of(std::uint32_t uid, std::span<const Claim> holders) {
    std::size_t count = 0;
    for (const Claim& holder : holders) {
        count += holder.owner.uid == uid && holder.need.exclusive ? holder.devices.size() : 0;
    }
    return static_cast<std::uint32_t>(count);
}

}  // namespace deft::policy
