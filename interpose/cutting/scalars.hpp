// The types that a product is computed in, and its two scalars.
#pragma once

#include <cstdint>
#include <cstring>

#include "interpose/cutting/call.hpp"

namespace deft::cutting {

/// The type of alpha and beta. -1 for integer and emulated arithmetic, and for whatever is newer than Deft.
constexpr int scale_type_of(int compute_type) {
    switch (compute_type) {
        case cublas::compute_16:
        case cublas::compute_16_pedantic:
            return cublas::float16;
        case cublas::compute_32:
        case cublas::compute_32_pedantic:
        case cublas::compute_32_as_float16:
        case cublas::compute_32_as_bfloat16:
        case cublas::compute_32_as_tf32:
            return cublas::float32;
        case cublas::compute_64:
        case cublas::compute_64_pedantic:
            return cublas::float64;
        default:
            return -1;
    }
}

/// Adds scalars that are on the host to the call. False if they cannot be read.
inline bool add_scalars(Call& call, int compute_type, const void* alpha, const void* beta) {
    const std::size_t size = size_of_type(scale_type_of(compute_type));
    // With a mismatch, which cuBLAS refuses, the scalars may be shorter than the compute type says.
    if (size == 0 || alpha == nullptr || beta == nullptr || size_of_type(call.product.a.type) == 0 ||
        (size == sizeof(double)) != (call.product.a.type == cublas::float64)) {
        return false;
    }
    call.state.push_back(static_cast<std::uint64_t>(compute_type));
    for (const void* scalar : {alpha, beta}) {
        std::memcpy(&call.state.emplace_back(0), scalar, size);
    }
    call.product.adds_c = call.state.back() != 0;
    return true;
}

}  // namespace deft::cutting
