// The list of entry points, cuGetProcAddress, and the calls that work before cuInit.
#include "tests/sim/entry.hpp"

#include <dlfcn.h>

#include <string_view>
#include <utility>

#include "tests/sim/state.hpp"

namespace deft::sim {
namespace {

std::vector<DriverFunction>& entries() {
    static auto* const all = new std::vector<DriverFunction>;
    return *all;
}

CUresult find_entry(const char* name, void** function, int version, cuuint64_t flags,
                    CUdriverProcAddressQueryResult& status) {
    status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    if (name == nullptr || function == nullptr || version > settings().version ||
        flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const DriverFunction* best = nullptr;
    for (const DriverFunction& entry : entries()) {
        if (std::string_view(entry.name) != name || entry.version > settings().version ||
            (entry.per_thread && flags != CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)) {
            continue;
        }
        status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entry.version <= version && (best == nullptr || std::pair(entry.version, entry.per_thread) >
                                                                std::pair(best->version, best->per_thread))) {
            best = &entry;
        }
    }
    *function = nullptr;
    if (best != nullptr) {
        void* const looked_up = reenter_dlsym(best->symbol);
        *function = looked_up != nullptr ? looked_up : best->function;
        status = CU_GET_PROC_ADDRESS_SUCCESS;
    }
    return CUDA_SUCCESS;
}

const char* error_name(CUresult error) {
#define SIM_ERROR(code) \
    case code:          \
        return #code
    switch (error) {
        SIM_ERROR(CUDA_SUCCESS);
        SIM_ERROR(CUDA_ERROR_INVALID_VALUE);
        SIM_ERROR(CUDA_ERROR_OUT_OF_MEMORY);
        SIM_ERROR(CUDA_ERROR_NOT_INITIALIZED);
        SIM_ERROR(CUDA_ERROR_DEVICE_UNAVAILABLE);
        SIM_ERROR(CUDA_ERROR_NO_DEVICE);
        SIM_ERROR(CUDA_ERROR_INVALID_DEVICE);
        SIM_ERROR(CUDA_ERROR_INVALID_CONTEXT);
        SIM_ERROR(CUDA_ERROR_INVALID_HANDLE);
        SIM_ERROR(CUDA_ERROR_ILLEGAL_STATE);
        SIM_ERROR(CUDA_ERROR_NOT_FOUND);
        SIM_ERROR(CUDA_ERROR_NOT_READY);
        SIM_ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        SIM_ERROR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        SIM_ERROR(CUDA_ERROR_NOT_PERMITTED);
        SIM_ERROR(CUDA_ERROR_NOT_SUPPORTED);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_MERGE);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        SIM_ERROR(CUDA_ERROR_CAPTURED_EVENT);
        SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
        default:
            return nullptr;
    }
#undef SIM_ERROR
}

CUresult describe(CUresult error, const char** text) {
    *text = error_name(error);
    return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

Listed::Listed(const DriverFunction& entry) noexcept {
    entries().push_back(entry);
}

void* reenter_dlsym(const char* symbol) {
    if (!settings().reenter_dlsym) {
        return nullptr;
    }
    return dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), symbol);
}

CUresult run_call(const DriverFunction& entry, const std::function<void()>& body) noexcept {
    if (entry.version > settings().version) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    // Checked before the lock, which a forked child may have inherited locked.
    if (driver().phase != Phase::ready) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    Thread& thread = this_thread();
    if (thread.in_host_function) {
        return CUDA_ERROR_NOT_PERMITTED;
    }
    thread.call = entry.symbol;
    thread.per_thread_call = entry.per_thread;
    const std::scoped_lock lock(driver().mutex);
    if (driver().process_state != CU_PROCESS_STATE_RUNNING &&
        !std::string_view(entry.name).starts_with("cuCheckpoint")) {
        die("a call while the process is locked or checkpointed");
    }
    try {
        body();
        return CUDA_SUCCESS;
    } catch (const Failure& failure) {
        return failure.result;
    }
}

SIM_LIST(cuGetProcAddress, 11030, false, cuGetProcAddress);
extern "C" CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
    CUdriverProcAddressQueryResult status{};
    const CUresult result = find_entry(name, function, version, flags, status);
    // This version has no other way to report an unknown name.
    return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

SIM_LIST(cuGetProcAddress, 12000, false, cuGetProcAddress_v2);
extern "C" CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                                        CUdriverProcAddressQueryResult* status) {
    CUdriverProcAddressQueryResult unwanted{};
    return find_entry(name, function, version, flags, status != nullptr ? *status : unwanted);
}

SIM_LIST(cuDriverGetVersion, 2020, false, cuDriverGetVersion);
extern "C" CUresult cuDriverGetVersion(int* version) {
    *version = settings().version;
    return CUDA_SUCCESS;
}

SIM_LIST(cuGetErrorName, 6000, false, cuGetErrorName);
extern "C" CUresult cuGetErrorName(CUresult error, const char** text) {
    return describe(error, text);
}

SIM_LIST(cuGetErrorString, 6000, false, cuGetErrorString);
extern "C" CUresult cuGetErrorString(CUresult error, const char** text) {
    return describe(error, text);
}

}  // namespace deft::sim
