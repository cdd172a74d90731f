#include "interpose/scheduling/work_queues.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/process_environment.hpp"

namespace deft::scheduling {
namespace {

constexpr const char* scale_variable = "CUDA_SCALE_LAUNCH_QUEUES";
/// Tells a child, which inherits that variable, that its program did not ask for it.
constexpr const char* set_by_deft = "DEFT_SCALED_QUEUES";
/// The oldest release that is known to take the variable.
constexpr int least_version = 12060;

constinit std::atomic<const char*> lack{"CUDA started before Deft could lengthen them"};
constinit std::atomic<bool> made{false};
constinit std::atomic<std::size_t> queue_count{8};

// NOLINTBEGIN(concurrency-mt-unsafe): the driver reads the environment at this moment too.
const char* obstacle() {
    if (::access("/dev/nvmap", F_OK) == 0) {
        return "longer ones are known to hang on Jetson";
    }
    if (int version = 0; driver::driver_version(&version) != CUDA_SUCCESS || version < least_version) {
        return "a driver older than CUDA 12.6 cannot lengthen them";
    }
    const char* scale = std::getenv(scale_variable);
    if (scale != nullptr && std::strtol(scale, nullptr, 10) > 1 && std::getenv(set_by_deft) == nullptr) {
        return "CUDA_SCALE_LAUNCH_QUEUES has given that room to the program; unset it, and Deft sets it to "
               "4x";
    }
    return nullptr;
}

void read_queue_count() {
    const char* text = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    if (const long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0; count > 0) {
        queue_count.store(static_cast<std::size_t>(std::min(count, 32L)));
    }
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

void work_queues_are_made() {
    made.store(true);
}

void lengthen_work_queues() {
    if (made.load() || !settings_ask_for([](const Options&) { return true; })) {
        return;
    }
    read_queue_count();
    const char* found = obstacle();
    if (found == nullptr) {
        set_variable(set_by_deft, "1");  // First, for another thread that is in cuInit too.
        set_variable(scale_variable, "4x");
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
