#include "interpose/parking/entry.hpp"

#include "interpose/parking/parker.hpp"
#include "interpose/scheduling/settings.hpp"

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
