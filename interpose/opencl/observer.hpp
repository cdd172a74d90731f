// What `deft report` hears of OpenCL calls, on all devices.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>

#include "interpose/opencl/api.hpp"
#include "predictor/kernel_profile.hpp"

namespace deft::opencl {

/// One call that enqueues a kernel or a transfer.
struct Work {
    const char* call = nullptr;
    cl_command_queue queue = nullptr;
    cl_kernel kernel = nullptr;
    predictor::WorkKey shape = 0;
    bool blocking = false;
    // Of a transfer.
    cl_mem source = nullptr;
    cl_mem target = nullptr;
};

/// The time inside the vendor's function.
struct Span {
    std::chrono::nanoseconds begin{0};
    std::chrono::nanoseconds end{0};
};

/// Each is called after the vendor has accepted the call. They may throw.
class Observer {
public:
    virtual void memory_made(cl_mem memory) = 0;
    virtual void argument_set(cl_kernel kernel, cl_uint index, std::size_t size, const void* value) = 0;
    virtual void compiled(const Span& span) = 0;
    virtual void enqueued(const Work& work, const Span& span) = 0;
    virtual void waited(const char* call, const Span& span) = 0;

protected:
    ~Observer() = default;
};

/// Null except under `deft report`. Each library has its own definition, in routing/.
Observer* observer();

}  // namespace deft::opencl
