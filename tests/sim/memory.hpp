// Memory that the simulated GPU can reach. Device addresses are host addresses.
#pragma once

#include "tests/sim/state.hpp"

namespace deft::sim {

/// The allocation or registration that holds the whole range, or null.
const Allocation* find_allocation(CUdeviceptr address, std::size_t size);

void free_memory_of(const Context& context);

inline CUdeviceptr to_address(const void* pointer) {
    return reinterpret_cast<CUdeviceptr>(pointer);
}

inline void* to_pointer(CUdeviceptr address) {
    return reinterpret_cast<void*>(address);
}

/// Memory as running work sees it: aborts where a GPU would fault.
void* device_access(CUdeviceptr address, std::size_t size);

template <typename Word>
std::atomic_ref<Word> device_word(CUdeviceptr address) {
    return std::atomic_ref(*static_cast<Word*>(device_access(address, sizeof(Word))));
}

}  // namespace deft::sim
