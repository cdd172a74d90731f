#pragma once

#include <cstddef>
#include <vector>

#include "interpose/opencl/api.hpp"

namespace deft::opencl {

struct Hook {
    std::size_t offset;  ///< In a vendor's table.
    void* entry;
};

/// Those that this process needs. Each serves all vendors.
std::vector<Hook> hooks();

}  // namespace deft::opencl
