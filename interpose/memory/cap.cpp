#include "interpose/memory/cap.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "interpose/driver/api.hpp"
#include "interpose/memory/retention.hpp"
#include "interpose/runtime/contexts.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::memory {
namespace {

constinit std::atomic<Cap*> with_limit{nullptr};
constinit std::atomic<Cap*> without_limit{nullptr};
constinit std::atomic<bool> count_is_partial{false};

Cap* make(std::atomic<Cap*>& instance) {
    driver::resolve_all();
    auto created = std::make_unique<Cap>(&instance == &with_limit);
    if (Cap* winner = nullptr; !instance.compare_exchange_strong(winner, created.get())) {
        return winner;
    }
    // A child starts afresh: it has none of this memory, and may have inherited a lock that is held.
    ::pthread_atfork(nullptr, nullptr, [] { with_limit = without_limit = nullptr; });
    return created.release();
}

bool wants_cap(const Options& options) {
    return options.memory_limit_unreadable || options.memory_limit != MemorySize{} ||
           options.ceilings.memory != MemorySize{};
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
    static constinit std::atomic<bool> warned{false};
    if (options.memory_limit != MemorySize{} && asked > ceiling && !warned.exchange(true)) {
        log(LogLevel::warn, "DEFT_MEMORY_LIMIT is lowered to {} MiB, this user's DEFT_MAX_MEMORY",
            ceiling >> 20U);
    }
    return std::min(asked, ceiling);
}

}  // namespace

Device::Device(CUdevice device, std::uint64_t limit)
    : ordinal(device), budget(limit), graph_memory(budget.add_source(retention_of_graphs(device))) {}

std::optional<std::uint64_t> allocated_on(CUdevice device) {
    Cap* const cap = with_limit.load() != nullptr ? with_limit.load() : without_limit.load();
    if (cap == nullptr || count_is_partial.load()) {
        return std::nullopt;
    }
    return cap->devices.with([device](auto& all) {
        const auto found = all.find(device);
        return found != all.end() ? found->second.budget.charged_directly() : 0;
    });
}

Cap* Cap::get(Counting counting) {
    if (counting == Counting::uncountable && !count_is_partial.load()) {
        count_is_partial = true;
    }
    if (Cap* cap = with_limit.load()) {
        return cap;
    }
    // A runtime asks for the size of each device as it starts, which must not fix the options of a program
    // that has no cap.
    if (settings_ask_for(wants_cap) && wants_cap(settings())) {
        return make(with_limit);
    }
    if (counting != Counting::counted || passing_through.load()) {
        return nullptr;
    }
    Cap* const cap = without_limit.load();
    return cap == nullptr && settings_ask_for([](const Options&) { return true; }) ? make(without_limit)
                                                                                   : cap;
}

Device* Cap::device(CUdevice ordinal) {
    Device* const known = devices.with([ordinal](auto& all) {
        const auto found = all.find(ordinal);
        return found != all.end() ? &found->second : nullptr;
    });
    std::size_t total = 0;
    if (known != nullptr || driver::device_total_memory(&total, ordinal) != CUDA_SUCCESS) {
        return known;
    }
    const std::uint64_t limit = limited_ ? limit_on(total, settings()) : UINT64_MAX;
    if (limited_) {
        log(LogLevel::info, "memory on device {} is capped at {} MiB", ordinal, limit >> 20U);
    }
    return devices.with([&](auto& all) { return &all.try_emplace(ordinal, ordinal, limit).first->second; });
}

Device* Cap::device_of(CUcontext context) {
    const auto found = contexts::find(context);
    return found ? device(found->device) : nullptr;
}

Device* Cap::device_at(const CUmemLocation& location) {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device(location.id) : nullptr;
}

}  // namespace deft::memory
