#include "support/process_environment.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "support/per_process.hpp"

namespace deft {
namespace {

/// Deft's own array of variables. It has room to spare, since a program may retry cuInit without end.
struct OwnEnvironment {
    std::mutex mutex;
    std::vector<char*>* entries = nullptr;

    /// The first free place, with another behind it. An array that was published is never freed.
    char*& free_place() {
        if (entries == nullptr || entries->data() != current_environment() ||
            std::ranges::find(*entries, nullptr) + 1 == entries->end()) {
            entries = new std::vector<char*>;
            for (char** entry = current_environment(); entry != nullptr && *entry != nullptr; ++entry) {
                entries->push_back(*entry);
            }
            entries->resize(entries->size() + 8);
            // Release, so that no getenv finds the array before its entries.
            std::atomic_ref(environ).store(entries->data(), std::memory_order_release);
        }
        return *std::ranges::find(*entries, nullptr);
    }

    /// "NAME=", kept for good, since a reader may have picked it up.
    std::set<std::string> placeholders;
};

}  // namespace

// NOLINTBEGIN(concurrency-mt-unsafe): of a variable that exists, these only move pointers.
void set_variable(const char* name, const char* value) {
    auto& own = per_process<OwnEnvironment>();
    const std::lock_guard lock(own.mutex);
    if (value == nullptr) {
        ::unsetenv(name);
        return;
    }
    if (std::getenv(name) == nullptr) {
        const std::string& placeholder = *own.placeholders.insert(std::string(name) + "=").first;
        std::atomic_ref(own.free_place())
            .store(const_cast<char*>(placeholder.c_str()), std::memory_order_release);
    }
    ::setenv(name, value, 1);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace deft
