#pragma once

#include <dlfcn.h>
#include <nvml.h>

namespace deft {

template <typename Pointer>
class NvmlFunction;

/// One that the driver lacks returns NVML_ERROR_FUNCTION_NOT_FOUND.
template <typename... Args>
class NvmlFunction<nvmlReturn_t (*)(Args...)> {
public:
    NvmlFunction(void* library, const char* symbol)
        : function_(reinterpret_cast<nvmlReturn_t (*)(Args...)>(::dlsym(library, symbol))) {
        ::dlerror();  // A miss must not be left for the application to find.
    }

    nvmlReturn_t operator()(Args... args) const {
        return function_ != nullptr ? function_(args...) : NVML_ERROR_FUNCTION_NOT_FOUND;
    }

private:
    nvmlReturn_t (*function_)(Args...);
};

}  // namespace deft
