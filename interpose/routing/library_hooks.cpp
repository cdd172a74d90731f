#include "interpose/routing/library_hooks.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <string_view>

#include "interpose/cutting/hooks.hpp"
#include "interpose/driver/imports.hpp"
#include "interpose/driver/loader.hpp"
#include "support/relaxed.hpp"

namespace deft::routing {
namespace {

struct HookedLibrary {
    std::string_view
        file_prefix;  ///< Only a prefix, since wheels add a hash to the names of their libraries.
    const char* symbol_prefix;
    std::span<const LibraryHook> (*hooks)();

    [[nodiscard]] bool has_file(std::string_view path) const {
        return path.substr(path.rfind('/') + 1).starts_with(file_prefix);
    }
    [[nodiscard]] bool has_address(const void* address) const {
        const link_map* const object = loader::object_at(address);
        return object != nullptr && has_file(object->l_name);
    }
};

constexpr std::array libraries{
    HookedLibrary{"libcublas", "cublas", cutting::hooks},
};

struct HookedSymbol {
    const HookedLibrary* library = nullptr;
    const LibraryHook* hook = nullptr;
};

HookedSymbol hooked_symbol(const char* symbol) {
    for (const HookedLibrary& library : libraries) {
        if (loader::begins_with(symbol, library.symbol_prefix)) {
            for (const LibraryHook& hook : library.hooks()) {
                if (std::strcmp(hook.symbol, symbol) == 0) {
                    return {&library, &hook};
                }
            }
        }
    }
    return {};
}

/// `function` itself if all entries are taken.
void* entry_for(const LibraryHook& hook, void* function) {
    for (std::size_t index = 0; index < most_definitions; ++index) {
        void* target = nullptr;
        if (hook.targets[index].compare_exchange_strong(target, function, relaxed) || target == function) {
            return hook.entries()[index];
        }
    }
    return function;
}

void hook_import(const loader::Import& import) {
    const auto [library, hook] = hooked_symbol(import.symbol.c_str());
    if (library->has_file(import.object)) {
        return;
    }
    const std::vector<loader::Definition> definitions = loader::definitions_of(hook->symbol);
    for (const loader::Definition& definition : definitions) {
        const bool is_callers =
            import.lazy ? definitions.size() == 1 : definition.function == import.bound_to;
        if (is_callers && definition.function != nullptr && library->has_file(definition.object)) {
            loader::rebind(import, entry_for(*hook, definition.function));
        }
    }
}

}  // namespace

// It opens no handle: even with RTLD_NOLOAD, a dlopen from within one library's constructor would run those
// of others too early.
[[gnu::constructor]] void hook_new_imports() {
    static constinit std::uint64_t objects_read = 0;  // Only one thread at a time has the objects settled.
    try {
        loader::with_settled_objects([] {
            const auto is_hooked = [](const char* symbol) { return hooked_symbol(symbol).hook != nullptr; };
            std::ranges::for_each(loader::imports_since(objects_read, is_hooked), hook_import);
            objects_read = loader::objects_loaded();
        });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // Out of memory. The next dlopen tries again.
    }
}

void* library_stand_in(void* handle, const char* symbol, const void* caller) {
    const auto [library, hook] = hooked_symbol(symbol);
    if (hook == nullptr || handle == RTLD_NEXT || library->has_address(caller)) {
        return nullptr;
    }
    void* const function = loader::find_quietly(handle, symbol);
    // Another preload's dlsym may have an answer of its own.
    const bool is_callers =
        library->has_address(function) && loader::next_dlsym()(handle, symbol) == function;
    return is_callers ? entry_for(*hook, function) : nullptr;
}

}  // namespace deft::routing
