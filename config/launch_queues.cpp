#include "config/launch_queues.hpp"

#include <unistd.h>

#include <cstdlib>

#include "support/process_environment.hpp"

namespace deft {
namespace {

constexpr const char* scale_variable = "CUDA_SCALE_LAUNCH_QUEUES";
/// Tells a child, which inherits that variable, that its program did not ask for it.
constexpr const char* set_by_deft = "DEFT_SCALED_QUEUES";
/// The oldest release that is known to take the variable.
constexpr int least_version = 12060;

}  // namespace

const char* obstacle_to_longer_queues(int driver_version) {
    if (::access("/dev/nvmap", F_OK) == 0) {
        return "longer ones are known to hang on Jetson";
    }
    if (driver_version < least_version) {
        return "a driver older than CUDA 12.6 cannot lengthen them";
    }
    // NOLINTBEGIN(concurrency-mt-unsafe): the driver reads the environment at this moment too.
    const char* scale = std::getenv(scale_variable);
    if (scale != nullptr && std::strtol(scale, nullptr, 10) > 1 && std::getenv(set_by_deft) == nullptr) {
        return "CUDA_SCALE_LAUNCH_QUEUES has given that room to the program; unset it, and Deft sets it to "
               "4x";
    }
    // NOLINTEND(concurrency-mt-unsafe)
    return nullptr;
}

void ask_for_longer_queues() {
    set_variable(set_by_deft, "1");  // First, for another thread that is in cuInit too.
    set_variable(scale_variable, "4x");
}

}  // namespace deft
