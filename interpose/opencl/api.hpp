// OpenCL as the vendors' libraries offer it. Nothing links against one, nor against a loader.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <string>
#include <vector>

namespace deft::opencl {

/// The functions of the vendor that made an OpenCL object, without Deft's hooks.
const cl_icd_dispatch& vendor_of(const void* object);

/// Asks one of the clGet...Info functions. Zero if it fails.
template <typename Value, typename Get, typename Object>
Value info(Get get, Object object, cl_uint name) {
    Value value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
    return get(object, name, sizeof value, static_cast<void*>(&value), nullptr) == CL_SUCCESS ? value
                                                                                              : Value{};
}

/// Empty if it fails.
template <typename Item, typename Get, typename Object>
std::vector<Item> list_info(Get get, Object object, cl_uint name) {
    std::size_t bytes = 0;
    const bool known = get(object, name, 0, nullptr, &bytes) == CL_SUCCESS;
    std::vector<Item> items(known ? bytes / sizeof(Item) : 0);  // NOLINT(bugprone-sizeof-expression)
    if (!items.empty() && get(object, name, bytes, static_cast<void*>(items.data()), nullptr) != CL_SUCCESS) {
        items.clear();
    }
    return items;
}

template <typename Get, typename Object>
std::string text_info(Get get, Object object, cl_uint name) {
    const std::vector<char> letters = list_info<char>(get, object, name);
    return {letters.data(), letters.empty() ? 0 : letters.size() - 1};
}

}  // namespace deft::opencl
