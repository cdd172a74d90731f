// A running copy is not cut short, so an outranked process makes a large one in pieces, with points between.
#pragma once

#include <cstddef>

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {

/// `size` itself if the copy should stay whole. That includes any that the driver may refuse, since it must
/// then copy nothing.
std::size_t copy_piece_size(CUdeviceptr target, CUdeviceptr source, std::size_t size);

}  // namespace deft::scheduling
