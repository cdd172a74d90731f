#include "interpose/lean/growth.hpp"

#include <fmt/format.h>

#include <array>

#include "interpose/driver/api.hpp"

namespace deft::lean {
namespace {

/// Both indices come from outside, so that the compiler must keep the whole frame. The launch returns at
/// once.
constexpr const char* kernel_with_frame = R"(.version 6.0
.target sm_70
.address_size 64
.visible .entry deft_grow_stack(.param .u64 index) {{
    .local .align 8 .b8 frame[{}];
    .reg .u64 %index, %address, %value;
    .reg .pred %done;
    ld.param.u64 %index, [index];
    setp.eq.u64 %done, %index, 0;
    @%done ret;
    mov.u64 %address, frame;
    add.u64 %address, %address, %index;
    st.local.u64 [%address], %index;
    add.u64 %address, %address, %index;
    ld.local.u64 %value, [%address];
    st.global.u64 [%index], %value;
    ret;
}}
)";

/// The driver raises the limit by itself for a kernel that declares a frame, and never lowers it again.
CUresult launch_with_frame(std::size_t bytes) {
    CUmodule module = nullptr;  // It ends with the context: unloading would wait for the whole device.
    CUfunction kernel = nullptr;
    CUstream stream = nullptr;
    std::array<char, 1024> source{};  // Not on the heap, which may be full.
    fmt::format_to_n(source.data(), source.size() - 1, kernel_with_frame, bytes);
    CUresult result = driver::module_load(&module, source.data());
    result = result == CUDA_SUCCESS ? driver::module_function(&kernel, module, "deft_grow_stack") : result;
    result = result == CUDA_SUCCESS ? driver::stream_create(&stream, CU_STREAM_NON_BLOCKING) : result;
    if (result == CUDA_SUCCESS) {
        std::uint64_t index = 0;
        std::array<void*, 1> parameters{&index};
        result = driver::launch_kernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr);
        driver::stream_destroy(stream);
    }
    return result;
}

bool has_stack(std::size_t bytes) {
    std::size_t limit = 0;
    return driver::get_limit(&limit, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS && limit >= bytes;
}

}  // namespace

CUresult grow_stack(CUcontext context, std::size_t bytes) {
    const driver::Scope scope(context);
    if (!has_stack(bytes) && launch_with_frame(bytes) == CUDA_ERROR_OUT_OF_MEMORY) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    // The plain way spoils a capture, so it is only for a driver that cannot compile PTX.
    return has_stack(bytes) ? CUDA_SUCCESS : driver::set_limit(CU_LIMIT_STACK_SIZE, bytes);
}

}  // namespace deft::lean
