#include "interpose/driver/api.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "support/uuid_text.hpp"

namespace deft::driver {

void resolve_all() {
    static constinit std::atomic<bool> done{false};
    if (done.load() || loader::driver_symbol("cuInit") == nullptr) {
        return;
    }
#define DEFT_RESOLVE(name, symbol, type) name.resolve();
    DEFT_DRIVER_FUNCTIONS(DEFT_RESOLVE)
#undef DEFT_RESOLVE
    done = true;
}

const char* describe(CUresult result) {
    const char* name = nullptr;
    return error_name(result, &name) == CUDA_SUCCESS && name != nullptr ? name : "an unknown error";
}

std::string uuid_of(CUdevice device) {
    CUuuid uuid{};
    if (const CUresult result = device_uuid(&uuid, device); result != CUDA_SUCCESS) {
        throw std::runtime_error(fmt::format("cannot identify the GPU: {}", describe(result)));
    }
    return uuid_text(uuid.bytes);
}

std::string model_of(CUdevice device) {
    std::array<char, 256> name{};
    device_name(name.data(), name.size() - 1, device);
    return name.data();
}

CUresult stream_context(CUstream stream, CUcontext* context) {
    CUresult result = stream_context_v1(stream, context);
    CUgreenCtx green = nullptr;
    if (result == CUDA_ERROR_NOT_SUPPORTED) {  // CUDA 12's answer for a stream of a green context.
        result = stream_contexts(stream, context, &green);
    }
    return result == CUDA_SUCCESS && green != nullptr ? context_of_green(context, green) : result;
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
