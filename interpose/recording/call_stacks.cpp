#include "interpose/recording/call_stacks.hpp"

#include <dlfcn.h>
#include <execinfo.h>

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
    return function != nullptr ? reinterpret_cast<Unwind>(function) : ::backtrace;
}

struct Place {
    std::string module;
    std::uint64_t address = 0;
};

/// Without Deft's own frames. It takes the loader's lock.
std::vector<Place> locate(std::span<void* const> returns) {
    std::vector<Place> places;
    for (const void* after_call : returns) {
        const char* const call = static_cast<const char*>(after_call) - 1;
        const link_map* const object = loader::object_at(call);
        const auto address = reinterpret_cast<std::uintptr_t>(call);
        if (object == nullptr) {
            places.push_back({"", address});
        } else if (object != loader::own_object()) {
            const std::unique_ptr<char, void (*)(void*)> path(
                ::realpath(*object->l_name != '\0' ? object->l_name : "/proc/self/exe", nullptr), std::free);
            places.push_back({path != nullptr ? path.get() : object->l_name, address - object->l_addr});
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

void CallStacks::add(const char* call, std::chrono::nanoseconds waited) {
    std::array<void*, report::SyncRecord::most_frames> buffer{};
    const std::span returns(buffer.data(),
                            static_cast<std::size_t>(std::max(unwind_(buffer.data(), buffer.size()), 0)));
    auto key = reinterpret_cast<std::uintptr_t>(call);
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
            for (const Place& place : places) {
                *record.frames.add() = {place_of_module(place.module), place.address};
            }
        }
    }
    if (const auto found = known_.find(key); found != known_.end()) {
        ++found->second->count;
        found->second->waited += waited;
    }
}

}  // namespace deft::recording
