#include "interpose/driver/symbols.hpp"

#include <algorithm>

#include "driver_symbols.hpp"

namespace deft::driver {
namespace {

/// Sorted. Arrays, since pointers would cost each process a relocation apiece.
constexpr char symbols[][64] = {
#define DEFT_SYMBOL(index, symbol) #symbol,
    DEFT_FOR_EACH_DRIVER_SYMBOL(DEFT_SYMBOL)
#undef DEFT_SYMBOL
};

}  // namespace

bool is_declared(std::string_view symbol) {
    return std::binary_search(std::begin(symbols), std::end(symbols), symbol);
}

const char* declared_symbol(std::size_t index) {
    return symbols[index];
}

}  // namespace deft::driver
