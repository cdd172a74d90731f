#include "tests/sim/state.hpp"

#include <cstdio>
#include <cstdlib>

#include "tests/sim/engine.hpp"

namespace deft::sim {
namespace {

std::string text_setting(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

int number_setting(const char* name, int otherwise = 0) {
    const std::string value = text_setting(name);
    return value.empty() ? otherwise : std::stoi(value);
}

}  // namespace

// These three are never destroyed: calls may come from exit handlers and thread-local destructors.
const Settings& settings() {
    static const auto* const loaded = new Settings{
        .dir = text_setting("SIMCUDA_DIR"),
        .version = number_setting("SIMCUDA_VERSION", 13000),
        .no_memops = number_setting("SIMCUDA_NO_MEMOPS") != 0,
        .no_host_register = number_setting("SIMCUDA_NO_HOST_REGISTER") != 0,
        .instant = number_setting("SIMCUDA_INSTANT") != 0,
        .mps = number_setting("SIMCUDA_MPS") != 0,
        .reenter_dlsym = number_setting("SIMCUDA_REENTER_DLSYM") != 0,
        .slow_device = number_setting("SIMCUDA_SLOW_DEVICE"),
        .launch_time = std::chrono::microseconds(number_setting("SIMCUDA_LAUNCH_US")),
        .allocation_time = std::chrono::microseconds(number_setting("SIMCUDA_ALLOCATION_US")),
        .event_delay = std::chrono::microseconds(number_setting("SIMCUDA_LATE_EVENT_US")),
        .strict_unpin = number_setting("SIMCUDA_STRICT_UNPIN") != 0,
    };
    return *loaded;
}

Driver& driver() {
    static auto* const state = new Driver;
    return *state;
}

Thread& this_thread() {
    thread_local auto* const thread = new Thread;
    return *thread;
}

void fail(CUresult result) {
    throw Failure{result};
}

void die(const char* reason) {
    static_cast<void>(std::fprintf(stderr, "simcuda: fatal: %s: %s\n", this_thread().call, reason));
    std::abort();
}

Device& device_at(CUdevice ordinal) {
    require(static_cast<std::size_t>(ordinal) < driver().devices.size(), CUDA_ERROR_INVALID_DEVICE);
    return driver().devices[static_cast<std::size_t>(ordinal)];
}

Context& context_of(CUcontext handle) {
    auto* context = reinterpret_cast<Context*>(handle);
    if (context == nullptr) {
        require(!this_thread().contexts.empty(), CUDA_ERROR_INVALID_CONTEXT);
        context = this_thread().contexts.back();
    }
    if (!context->alive) {
        die("use of a destroyed context");
    }
    return *context;
}

Engine& engine_of(const Context& context) {
    Device& device = device_at(context.device);
    if (device.engine == nullptr) {
        device.engine = new Engine(device.part.number());
    }
    return *device.engine;
}

Owned::Owned() : context(&context_of()), generation(context->generation) {}

void check_alive(const Owned* object) {
    require(object != nullptr, CUDA_ERROR_INVALID_HANDLE);
    if (object->destroyed) {
        die("use of a destroyed handle");
    }
    if (object->generation != object->context->generation) {
        die("use of a handle whose context was destroyed");
    }
}

}  // namespace deft::sim
