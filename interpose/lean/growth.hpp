#pragma once

#include <cstddef>

#include "interpose/driver/cuda.hpp"

namespace deft::lean {

/// Raises the context's stack limit to at least `bytes`, without harm to a capture that is open.
CUresult grow_stack(CUcontext context, std::size_t bytes);

}  // namespace deft::lean
