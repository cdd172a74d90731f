#include "interpose/graphs/unseen_updates.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include "interpose/driver/imports.hpp"
#include "interpose/driver/symbols.hpp"

namespace deft::graphs {
namespace {

constinit std::atomic<bool> has_unseen_way{false};
constinit std::atomic<bool> binds_deeply{false};
constinit std::atomic<std::uint64_t> objects_read{0};

/// Deft exports and hooks each update that its headers declare, so only other imports escape it.
bool escapes_hooks(const loader::Import& import) {
    return may_change_executables(import.symbol) &&
           (binds_deeply.load() || !driver::is_declared(import.symbol));
}

}  // namespace

bool may_change_executables(std::string_view driver_function) {
    const auto starts_with = [driver_function](const char* text) {
        return driver_function.starts_with(text);
    };
    if (!starts_with("cuGraph") || starts_with("cuGraphics") || starts_with("cuGraphAdd") ||
        driver_function.find("Get") != std::string_view::npos) {
        return false;
    }
    return starts_with("cuGraphExec") || starts_with("cuGraphNodeSetEnabled") ||
           !driver::is_declared(driver_function);
}

void note_unhooked(std::string_view driver_function) {
    if (may_change_executables(driver_function)) {
        has_unseen_way.store(true);
    }
}

void note_deep_binding() {
    binds_deeply.store(true);
}

bool may_miss_updates() {
    try {
        // Threads may read the same libraries at once. Each stores its count only after its verdict.
        const std::uint64_t read = objects_read.load();
        if (const std::uint64_t loaded = loader::objects_loaded(); loaded != read && !has_unseen_way.load()) {
            if (std::ranges::any_of(loader::imports_since(read), escapes_hooks)) {
                has_unseen_way.store(true);
            }
            objects_read.store(loaded);
        }
    } catch (const std::exception&) {
        has_unseen_way.store(true);
    }
    return has_unseen_way.load();
}

void before_library_unloads() {
    if (objects_read.load() != 0) {  // Otherwise Deft has not copied a graph yet.
        may_miss_updates();
    }
}

}  // namespace deft::graphs
