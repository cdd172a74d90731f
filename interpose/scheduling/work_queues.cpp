#include "interpose/scheduling/work_queues.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "config/launch_queues.hpp"
#include "interpose/driver/api.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::scheduling {
namespace {

constinit std::atomic<const char*> lack{"CUDA started before Deft could lengthen them"};
constinit std::atomic<bool> made{false};
constinit std::atomic<std::size_t> queue_count{8};

void read_queue_count() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the driver reads the environment at this moment too.
    const char* text = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    if (const long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0; count > 0) {
        queue_count.store(static_cast<std::size_t>(std::min(count, 32L)));
    }
}

}  // namespace

void work_queues_are_made() {
    made.store(true);
}

void lengthen_work_queues() {
    if (made.load() || !settings_ask_for([](const Options&) { return true; })) {
        return;
    }
    read_queue_count();
    int version = 0;
    driver::driver_version(&version);
    const char* found = obstacle_to_longer_queues(version);
    if (found == nullptr) {
        ask_for_longer_queues();
    }
    lack.store(found);
}

const char* lack_of_queue_room() {
    return lack.load(std::memory_order_relaxed);  // It is settled before there is a context.
}

std::size_t work_queue_count() {
    return queue_count.load(std::memory_order_relaxed);
}

}  // namespace deft::scheduling
