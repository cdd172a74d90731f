// The hook on the product of cuBLASLt.
#pragma once

#include "interpose/cutting/cublas.hpp"

namespace deft::cutting {

cublas::Status lt_matmul(cublas::LtMatmul real, cublas::LtHandle handle, cublas::Matmul matmul,
                         const void* alpha, const void* a, cublas::Layout layout_a, const void* b,
                         cublas::Layout layout_b, const void* beta, const void* c, cublas::Layout layout_c,
                         void* d, cublas::Layout layout_d, const cublas::Algorithm* algorithm,
                         void* workspace, std::size_t workspace_bytes, cublas::Stream stream);

}  // namespace deft::cutting
