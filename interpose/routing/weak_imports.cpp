#include "interpose/routing/weak_imports.hpp"

#include <dlfcn.h>

#include <atomic>
#include <exception>

#include "interpose/driver/imports.hpp"
#include "interpose/driver/loader.hpp"

namespace deft::routing {
namespace {

void clear_if_only_deft_has_it(loader::Import import) {
    // The handle keeps the importer loaded, and waits for another thread that is still loading it.
    void* const handle = ::dlopen(import.object.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) {
        return;
    }
    const link_map* const importer = loader::object_at(static_cast<const void*>(import.slot));
    if (importer != nullptr && importer->l_name == import.object &&
        loader::object_at(*import.slot) == loader::own_object() &&
        loader::behind_deft(import.symbol.c_str()) == nullptr) {
        import.bound_to = *import.slot;  // It may have been read before the importer was relocated.
        loader::rebind(import, nullptr);
    }
    ::dlclose(handle);
}

}  // namespace

[[gnu::constructor]] void clear_new_weak_imports() {
    static constinit std::atomic<std::uint64_t> objects_read{0};
    try {
        const std::uint64_t loaded = loader::objects_loaded();
        for (const loader::Import& import : loader::imports_since(objects_read.load())) {
            if (import.optional) {
                clear_if_only_deft_has_it(import);
            }
        }
        objects_read.store(loaded);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // Out of memory. The next dlopen tries again.
    }
}

}  // namespace deft::routing
