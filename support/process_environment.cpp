#include "support/process_environment.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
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

    /// The variable's entry, or else a free place.
    char*& place_for(std::string_view name_and_sign) {
        for (char** entry = current_environment(); entry != nullptr && *entry != nullptr; ++entry) {
            if (std::string_view(*entry).starts_with(name_and_sign)) {
                return *entry;
            }
        }
        return free_place();
    }

    /// Each "NAME=value" is kept for good, since a reader may have picked it up.
    std::set<std::string> texts;
};

}  // namespace

void set_variable(const char* name, const char* value) {
    auto& own = per_process<OwnEnvironment>();
    const std::lock_guard lock(own.mutex);
    if (value == nullptr) {
        ::unsetenv(name);  // NOLINT(concurrency-mt-unsafe): it only moves pointers.
        return;
    }
    const std::string name_and_sign = std::string(name) + "=";
    const std::string& text = *own.texts.insert(name_and_sign + value).first;
    // Release, so that no reader finds the entry before its text.
    std::atomic_ref(own.place_for(name_and_sign))
        .store(const_cast<char*>(text.c_str()), std::memory_order_release);
}

}  // namespace deft
