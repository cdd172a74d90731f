#include "interpose/routing/weak_imports.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "interpose/driver/imports.hpp"
#include "interpose/driver/loader.hpp"
#include "support/per_process.hpp"

namespace deft::routing {
namespace {

constinit thread_local bool has_loaded_library = false;

void clear_slot(const loader::Import& import) {
    // Or one thread could protect the page again while another writes to it.
    const std::lock_guard lock(per_process<std::mutex>());
    const auto page_size = static_cast<std::uintptr_t>(::getpagesize());
    auto* const page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(import.slot) & -page_size);
    if (::mprotect(page, page_size, import.protection | PROT_WRITE) == 0) {
        *import.slot = nullptr;
        ::mprotect(page, page_size, import.protection);
    }
}

void clear_if_only_deft_has_it(const loader::Import& import) {
    // The handle keeps the importer loaded, and waits for another thread that is still loading it.
    void* const handle = ::dlopen(import.object.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) {
        return;
    }
    const link_map* const importer = loader::object_at(static_cast<const void*>(import.slot));
    if (importer != nullptr && importer->l_name == import.object &&
        loader::object_at(*import.slot) == loader::own_object() &&
        loader::behind_deft(import.symbol.c_str()) == nullptr) {
        clear_slot(import);
    }
    ::dlclose(handle);
}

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

}  // namespace

void note_dlopen() {
    has_loaded_library = true;
}

void clear_weak_imports_after_dlopen() {
    if (std::exchange(has_loaded_library, false)) {
        clear_new_weak_imports();
    }
}

}  // namespace deft::routing
