// The copy of cuBLAS or cuBLASLt that a hooked function belongs to. A process may have several.
#pragma once

#include <dlfcn.h>

#include <map>
#include <optional>

#include "interpose/cutting/cublas.hpp"
#include "interpose/driver/loader.hpp"
#include "support/locked.hpp"

namespace deft::cutting {

/// For `Library::open`: looks a function of the lists in cublas.hpp up in `file`, puts it in `library`, and
/// clears `has_all` if it is missing.
#define DEFT_LOOK_UP(symbol, type, name)                                                          \
    library.name = reinterpret_cast<decltype(library.name)>(loader::find_quietly(file, #symbol)); \
    has_all = has_all && library.name != nullptr;

inline bool is_known_release(cublas::Function<cublas::Property, int*> property) {
    int major = 0;
    return property(cublas::major_version, &major) == cublas::success && (major == 12 || major == 13);
}

/// Null if `Library::open` finds it unfit. From then on the library stays loaded. The first call for each
/// function takes the loader's lock.
template <typename Library>
const Library* library_of(const void* function) {
    static auto& known = *new Locked<std::map<const void*, std::optional<Library>>>;
    const auto* found = known.with([function](const auto& all) {
        const auto entry = all.find(function);
        return entry != all.end() ? &entry->second : nullptr;
    });
    if (found == nullptr) {
        const link_map* const object = loader::object_at(function);
        void* const file = object != nullptr ? ::dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
        const auto library = file != nullptr ? Library::open(file) : std::nullopt;
        found = known.with([&](auto& all) { return &all.try_emplace(function, library).first->second; });
    }
    return *found ? &**found : nullptr;
}

}  // namespace deft::cutting
