#include "interpose/driver/api.hpp"

#include <cstdlib>

namespace deft::driver {

void resolve_all() {
#define DEFT_RESOLVE(name, symbol, type) name.resolve();
    DEFT_DRIVER_FUNCTIONS(DEFT_RESOLVE)
#undef DEFT_RESOLVE
}

bool has_one_work_queue() {
    const char* queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");  // NOLINT(concurrency-mt-unsafe)
    return queues != nullptr && std::strtol(queues, nullptr, 10) == 1;
}

const char* describe(CUresult result) {
    const char* name = nullptr;
    return error_name(result, &name) == CUDA_SUCCESS && name != nullptr ? name : "an unknown error";
}

Scope::Scope(CUcontext context)
    : exchanged_(exchange_capture_mode(&other_mode_) == CUDA_SUCCESS),
      pushed_(current_context() != context && context_push(context) == CUDA_SUCCESS) {}

Scope::~Scope() {
    if (pushed_) {
        CUcontext popped = nullptr;
        context_pop(&popped);
    }
    if (exchanged_) {
        exchange_capture_mode(&other_mode_);
    }
}

}  // namespace deft::driver
