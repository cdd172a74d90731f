// OpenCL's memory under a cap or quota. It counts on every device of its context, since the vendor may move
// it to any of them with no further call.
#pragma once

#include <cstdint>

#include "interpose/opencl/api.hpp"

namespace deft::opencl {

// These take what the vendor has just made, so that its own errors come first. False if it does not fit.
bool admit_memory(cl_context context, cl_mem memory);
bool admit_shared_memory(cl_context context, const void* address, std::uint64_t bytes);

/// Call before the vendor frees it, since another thread may get the same address as soon as it has.
void forget_shared_memory(const void* address);

/// The most that the process may allocate there. Programs size themselves by it.
std::uint64_t memory_limit_on(cl_device_id device);

}  // namespace deft::opencl
