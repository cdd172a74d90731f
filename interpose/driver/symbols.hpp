// The symbols of all driver functions that Deft's CUDA headers declare. Deft exports each of them.
#pragma once

#include <cstddef>
#include <string_view>

namespace deft::driver {

bool is_declared(std::string_view symbol);

/// `index` is the symbol's number in DEFT_FOR_EACH_DRIVER_SYMBOL.
const char* declared_symbol(std::size_t index);

}  // namespace deft::driver
