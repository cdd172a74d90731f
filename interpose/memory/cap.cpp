#include "interpose/memory/cap.hpp"

#include <algorithm>
#include <atomic>

#include "interpose/driver/api.hpp"
#include "interpose/memory/retention.hpp"
#include "interpose/memory/shared_device.hpp"
#include "interpose/runtime/contexts.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/per_process.hpp"

namespace deft::memory {
namespace {

template <bool Limited>
struct CapOfProcess : Cap {
    CapOfProcess() : Cap(Limited) {}
};

enum class Need : std::uint8_t { unknown, nothing, count, limit };

/// It only rises: a program may set a limit after its first calls, until the options are fixed.
constinit std::atomic<Need> need{Need::unknown};
constinit std::atomic<bool> count_is_partial{false};
/// Relaxed: a stale value only delays a measurement until the next wait.
constinit std::atomic<bool> needs_remeasuring{false};

void raise_need(Need to) {
    for (Need seen = need.load(); seen < to && !need.compare_exchange_weak(seen, to);) {
    }
}

/// Null for less than a count.
Cap* cap_for(Need known) {
    if (known == Need::limit) {
        return &per_process<CapOfProcess<true>>();
    }
    return known == Need::count ? &per_process<CapOfProcess<false>>() : nullptr;
}

bool wants_cap(const Options& options) {
    return options.memory_limit_unreadable || options.memory_limit != MemorySize{} ||
           options.ceilings.memory != MemorySize{} || options.memory_quota != MemorySize{};
}

bool reservations_matter() {
    for (SharedDevice* device = SharedDevice::first(); device != nullptr; device = device->next()) {
        if (device->is_relied_on() || device->has_promises()) {
            return true;
        }
    }
    return false;
}

std::uint64_t limit_on(std::uint64_t total, const Options& options) {
    if (options.memory_limit_unreadable) {
        return 0;  // Virtual memory can be had without a context.
    }
    const auto bytes = [total](const MemorySize& size) {
        return size == MemorySize{} ? total : std::min(total, size.of(total));
    };
    const std::uint64_t asked = bytes(options.memory_limit);
    const std::uint64_t ceiling = bytes(options.ceilings.memory);
    if (options.memory_limit != MemorySize{} && asked > ceiling) {
        static constinit WarnOnce warn;
        warn("DEFT_MEMORY_LIMIT is lowered to {} MiB, this user's DEFT_MAX_MEMORY", ceiling >> 20U);
    }
    return std::min({asked, ceiling, bytes(options.memory_quota)});
}

template <typename Name>
std::optional<std::uint64_t> allocated_on_known(const Name& device) {
    Cap* const cap = count_is_partial.load() || contexts::closed() ? nullptr : cap_for(need.load());
    if (cap == nullptr) {
        return std::nullopt;
    }
    Device* const known = cap->known_device(device);
    return known != nullptr ? known->budget.charged_directly() : 0;
}

}  // namespace

Device::Device(SharedDevice& with_others, std::uint64_t limit)
    : shared(with_others),
      budget(limit, &shared),
      graph_memory(budget.add_source(retention_of_graphs(shared))) {}

std::optional<std::uint64_t> allocated_on(CUdevice device) {
    return allocated_on_known(device);
}

std::optional<std::uint64_t> allocated_on(const SharedDevice& device) {
    return allocated_on_known(device);
}

void Device::note_use_of_source() const {
    if (shared.is_relied_on()) {
        needs_remeasuring.store(true, std::memory_order_relaxed);
    }
}

void remeasure() {
    Cap* const cap = needs_remeasuring.load(std::memory_order_relaxed) && !contexts::closed()
                         ? cap_for(need.load())
                         : nullptr;
    for (SharedDevice* each = cap != nullptr ? SharedDevice::first() : nullptr; each != nullptr;
         each = each->next()) {
        if (Device* const device = cap->known_device(*each)) {
            device->budget.refresh();
        }
    }
}

Cap* Cap::get(Counting counting) {
    if (counting == Counting::uncountable && !count_is_partial.load()) {
        count_is_partial = true;
    }
    if (contexts::closed()) {
        return nullptr;
    }
    if (need.load() != Need::limit) {
        // A runtime asks for the size of each device as it starts, which must not fix the options of a
        // program that has no cap.
        if (settings_ask_for(wants_cap) && wants_cap(settings())) {
            raise_need(Need::limit);
        } else if (counting == Counting::counted ? settings_ask_for([](const Options&) { return true; })
                                                 : reservations_matter()) {
            raise_need(Need::count);
        } else {
            raise_need(Need::nothing);
            return nullptr;
        }
    }
    driver::resolve_all();
    return cap_for(need.load());
}

bool Cap::fails_without_host_memory() {
    if (const Need known = need.load(); known == Need::limit || known == Need::unknown) {
        return true;
    }
    count_is_partial = true;
    static constinit WarnOnce warn;
    warn("the host is out of memory, so Deft no longer counts this process's allocations");
    return false;
}

Device* Cap::known_device(CUdevice ordinal) {
    return devices.with([ordinal](auto& all) {
        const auto found = std::ranges::find_if(
            all, [ordinal](const auto& each) { return each.first->ordinal() == ordinal; });
        return found != all.end() && ordinal != CU_DEVICE_INVALID ? &found->second : nullptr;
    });
}

Device* Cap::known_device(const SharedDevice& shared) {
    return devices.with([&shared](auto& all) {
        const auto found = all.find(&shared);
        return found != all.end() ? &found->second : nullptr;
    });
}

Device* Cap::device(CUdevice ordinal) {
    Device* const known = known_device(ordinal);
    std::size_t total = 0;
    if (known != nullptr || driver::device_total_memory(&total, ordinal) != CUDA_SUCCESS) {
        return known;
    }
    return &device(SharedDevice::of(ordinal));
}

Device& Cap::device(SharedDevice& shared) {
    if (Device* const known = known_device(shared)) {
        return *known;
    }
    const std::uint64_t limit = limited_ ? limit_on(shared.total(), settings()) : UINT64_MAX;
    if (limited_) {
        log(LogLevel::info, "memory on {} is capped at {} MiB", shared.name(), limit >> 20U);
    }
    if (limited_ && settings().memory_quota != MemorySize{}) {
        shared.set_quota(settings().memory_quota.of(shared.total()), quota_account(settings()));
    }
    shared.arrive();
    return *devices.with([&](auto& all) { return &all.try_emplace(&shared, shared, limit).first->second; });
}

Device* Cap::device_of(CUcontext context) {
    const auto found = contexts::find(context);
    return found ? device(found->device) : nullptr;
}

Device* Cap::device_at(const CUmemLocation& location) {
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN) {
        return device(location.localized.deviceId);
    }
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device(location.id) : nullptr;
}

}  // namespace deft::memory
