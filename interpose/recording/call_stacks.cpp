#include "interpose/recording/call_stacks.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "interpose/driver/loader.hpp"
#include "predictor/kernel_profile.hpp"

namespace deft::recording {
namespace {

using Unwind = int (*)(void**, int);

Unwind load_unwinder() {
    // Privately: in the global scope it would take over libgcc's _Unwind_* functions, and crash thread exits.
    void* const library = ::dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    ::dlerror();  // A miss must not be left for the application to find.
    void* const function = library != nullptr ? loader::find_quietly(library, "unw_backtrace") : nullptr;
    const Unwind unwind = function != nullptr ? reinterpret_cast<Unwind>(function) : ::backtrace;
    void* frame = nullptr;
    unwind(&frame, 1);  // The first call of glibc's loads libgcc, which a sync must not wait for.
    return unwind;
}

struct Place {
    std::string module;
    std::uint64_t address = 0;
};

/// The loaded object that holds an address.
struct Object {
    std::uintptr_t address = 0;
    const char* name = nullptr;  ///< Null if there is none, and empty for the program.
    std::uintptr_t base = 0;
};

/// Not by dladdr, which waits for the constructors of any library that another thread is loading. They may be
/// waiting for this one.
Object object_at(std::uintptr_t address) {
    Object found{address};
    const auto look_at = [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
        Object& object = *static_cast<Object*>(data);
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
            if (segment.p_type == PT_LOAD &&
                object.address - info->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
                object = {object.address, info->dlpi_name, info->dlpi_addr};
                return 1;
            }
        }
        return 0;
    };
    ::dl_iterate_phdr(look_at, &found);
    return found;
}

/// Without Deft's own frames.
std::vector<Place> locate(std::span<void* const> returns) {
    const Object own = object_at(reinterpret_cast<std::uintptr_t>(&object_at));
    std::vector<Place> places;
    for (const void* after_call : returns) {
        const Object object = object_at(reinterpret_cast<std::uintptr_t>(after_call) - 1);
        if (object.name == nullptr) {
            places.push_back({"", object.address});
        } else if (object.base != own.base) {
            const std::unique_ptr<char, void (*)(void*)> path(
                ::realpath(*object.name != '\0' ? object.name : "/proc/self/exe", nullptr), std::free);
            places.push_back({path != nullptr ? path.get() : object.name, object.address - object.base});
        }
    }
    return places;
}

}  // namespace

CallStacks::CallStacks(report::Recording& recording) : unwind_(load_unwinder()), recording_(recording) {}

std::uint64_t CallStacks::place_of_module(const std::string& path) {
    auto& modules = recording_.modules;
    const auto* found =
        std::ranges::find_if(modules, [&](const auto& module) { return module.text() == path; });
    if (auto* const added = found == modules.end() ? modules.add() : nullptr) {
        added->assign(path);
    }
    return static_cast<std::uint64_t>(found - modules.begin());
}

std::int64_t CallStacks::weight_of(std::chrono::nanoseconds waited) {
    // glibc takes 10 microseconds or more to unwind a Python program, and after a sync the GPU is idle.
    constexpr std::chrono::milliseconds long_wait{1};
    constexpr std::uint64_t first_syncs = 128;
    constexpr std::uint64_t longest_odds = 256;
    const std::uint64_t count = waited < long_wait ? short_syncs_.fetch_add(1, std::memory_order_relaxed) : 0;
    if (count < first_syncs) {
        return 1;
    }
    const std::uint64_t odds = std::min(count / 32, longest_odds);
    // By hash, not by count, which could keep step with a loop and always pick the same sync.
    return (predictor::combine(0, count) >> 32U) % odds == 0 ? static_cast<std::int64_t>(odds) : 0;
}

void CallStacks::add(const char* call, std::chrono::nanoseconds waited, std::uint32_t opencl_device) {
    const std::int64_t weight = weight_of(waited);
    if (weight == 0) {
        return;
    }
    std::array<void*, report::SyncRecord::most_frames> buffer{};
    const std::span returns(buffer.data(),
                            static_cast<std::size_t>(std::max(unwind_(buffer.data(), buffer.size()), 0)));
    auto key =
        predictor::combine(opencl_device, predictor::combine(0, reinterpret_cast<std::uintptr_t>(call)));
    for (const void* address : returns) {
        key = predictor::combine(key, reinterpret_cast<std::uintptr_t>(address));
    }

    std::unique_lock lock(mutex_);
    const auto is_new_and_fits = [&] {
        return !known_.contains(key) && recording_.syncs.size() < recording_.syncs.capacity;
    };
    if (is_new_and_fits()) {
        lock.unlock();
        const std::vector<Place> places = locate(returns);
        lock.lock();
        if (is_new_and_fits()) {
            report::SyncRecord& record = *(known_[key] = recording_.syncs.add());
            record.call.assign(call);
            record.opencl_device = opencl_device;
            for (const Place& place : places) {
                *record.frames.add() = {place_of_module(place.module), place.address};
            }
        }
    }
    if (const auto found = known_.find(key); found != known_.end()) {
        found->second->count += static_cast<std::uint64_t>(weight);
        found->second->waited += waited * weight;
    }
}

}  // namespace deft::recording
