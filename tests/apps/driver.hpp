// The client's way to the driver.
#pragma once

#include <string>

#include "tests/apps/functions.hpp"

namespace deft::apps {

struct Route {
    std::string kind = "proc";  ///< import, dlsym, proc, or proc_v1 (the four-argument cuGetProcAddress).
    int version = 0;            ///< 0 asks for each function's own version, as cudart does.
    bool per_thread = false;
};

struct CudaError {
    CUresult result;
    const char* call;
};

/// A driver function that throws CudaError when it fails.
template <typename Pointer>
struct Checked {
    const char* name;
    Pointer unchecked;

    template <typename... Arguments>
    void operator()(Arguments... arguments) const {
        const CUresult result = unchecked != nullptr ? unchecked(arguments...) : CUDA_ERROR_NOT_FOUND;
        if (result != CUDA_SUCCESS) {
            throw CudaError{result, name};
        }
    }
};

struct Lookup {
    CUresult result = CUDA_SUCCESS;
    void* function = nullptr;
    CUdriverProcAddressQueryResult status{};
};

class Resolver {
public:
    explicit Resolver(Route route);

    /// One cuGetProcAddress query, through the pointer that cuGetProcAddress gave for itself.
    [[nodiscard]] Lookup look_up(const char* name, int version, cuuint64_t flags) const;

protected:
    void* resolve(const std::string& symbol, const char* name, int first, int last, const char* suffix) const;

private:
    Route route_;
    void* library_;
    decltype(&cuGetProcAddress) get_proc_v1_ = nullptr;
    decltype(&cuGetProcAddress_v2) get_proc_ = nullptr;
};

struct Driver : Resolver {
    using Resolver::Resolver;

#define DECLARE_TWINS(symbol, name, first, last, suffix) \
    Checked<decltype(&::symbol)> symbol{                 \
        #symbol, reinterpret_cast<decltype(&::symbol)>(resolve(#symbol, #name, first, last, #suffix))};
#define DECLARE_PLAIN(symbol, name, first, last) DECLARE_TWINS(symbol, name, first, last, )
    CLIENT_FUNCTIONS(DECLARE_PLAIN, DECLARE_TWINS)
};

}  // namespace deft::apps
