#include "interpose/parking/entry.hpp"

#include <pthread.h>

#include <optional>
#include <utility>

#include "interpose/parking/parker.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::parking {
namespace {

constexpr std::uint64_t shut_bit = 1;
constexpr std::uint64_t one_open_call = 2;
constexpr std::uint64_t one_finished_call = 1U << 24U;

/// One word, so that either a call sees the door shut, or the door sees the call and stays open.
constinit std::atomic<std::uint64_t> door{0};
constinit std::atomic<Obstacle> first_obstacle{nullptr};

bool pass_door() {
    return (door.fetch_add(one_open_call) & shut_bit) == 0;
}

void finish_call() {
    door.fetch_add(one_finished_call - one_open_call);
}

/// The driver cleans up after a thread that ends, past the door. Keys are destroyed in the order of their
/// numbers, so this one is made at load, before the driver's.
constinit std::optional<pthread_key_t> thread_end;

[[gnu::constructor]] void make_thread_end_key() {
    if (pthread_key_t key{}; ::pthread_key_create(&key, [](void*) { const Entry wakes(nullptr); }) == 0) {
        thread_end = key;
    }
}

void wake_when_thread_ends() {
    static constinit thread_local bool asked = false;
    if (thread_end && !std::exchange(asked, true)) {
        ::pthread_setspecific(*thread_end, &door);
    }
}

}  // namespace

bool watching() {
    if (Watch undecided = Watch::undecided; watch.load(std::memory_order_relaxed) == undecided) {
        bool wanted = false;
        guarded([&] {
            wanted = settings_ask_for([](const Options& options) { return options.park_after.count() != 0; });
        });
        watch.compare_exchange_strong(undecided, wanted ? Watch::on : Watch::off, std::memory_order_relaxed);
    }
    return watch.load(std::memory_order_relaxed) == Watch::on;
}

void Entry::enter(Obstacle obstacle) {
    counted_ = watching();
    if (counted_) {
        wake_when_thread_ends();
        if (!pass_door()) {
            refusal_ = wake();
        }
        if (Obstacle none = nullptr; obstacle != nullptr) {
            first_obstacle.compare_exchange_strong(none, obstacle);
        }
    }
}

void Entry::leave() {
    finish_call();
}

Visit::Visit()
    : counted_(watch.load(std::memory_order_relaxed) == Watch::on), admitted_(!counted_ || pass_door()) {}

Visit::~Visit() {
    if (counted_) {
        finish_call();
    }
}

bool Traffic::has_open_call() const {
    return word % one_finished_call >= one_open_call;
}

Traffic traffic() {
    return {door.load()};
}

Obstacle obstacle_met() {
    return first_obstacle.load();
}

bool shut_door(Traffic quiet) {
    return !quiet.has_open_call() && door.compare_exchange_strong(quiet.word, quiet.word | shut_bit);
}

void open_door() {
    door.fetch_and(~shut_bit);
}

}  // namespace deft::parking
