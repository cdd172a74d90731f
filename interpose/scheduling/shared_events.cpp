#include "interpose/scheduling/shared_events.hpp"

#include <atomic>
#include <unordered_set>

#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "support/locked.hpp"
#include "support/per_process.hpp"

namespace deft::scheduling {
namespace {

/// Relaxed: the application has itself ordered the use of an event after its opening.
constinit std::atomic<bool> any_opened{false};

template <typename Action>
void with_events(Action action) {
    if (any_opened.load(std::memory_order_relaxed) && !gpus().empty()) {
        guarded([&action] { per_process<Locked<std::unordered_set<CUevent>>>().with(action); });
    }
}

}  // namespace

void shared_event_opened(CUevent event) {
    any_opened.store(true, std::memory_order_relaxed);
    with_events([event](auto& events) { events.insert(event); });
}

void event_ends(CUevent event) {
    with_events([event](auto& events) { events.erase(event); });
}

bool is_shared_event(CUevent event) {
    bool found = false;
    with_events([&](const auto& events) { found = events.contains(event); });
    return found;
}

}  // namespace deft::scheduling
