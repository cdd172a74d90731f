// Plain, pitched and managed memory under a cap.
#include "interpose/memory/admission.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/memory/sizes.hpp"

namespace deft::memory {

CUresult allocate(Cap& cap, const DriverCall& call, CUdeviceptr* address, std::size_t bytes) {
    const auto in_doubt = [] { return false; };
    return allocate_in_context(cap, call, Kind::pointer, address, footprint(bytes), in_doubt,
                               driver::memory_free);
}

CUresult allocate_pitched(Cap& cap, const DriverCall& call, CUdeviceptr* address, std::size_t* pitch,
                          std::size_t row_bytes, std::size_t rows, unsigned element_bytes) {
    const auto in_doubt = [&] {
        return pitch == nullptr || (element_bytes != 4 && element_bytes != 8 && element_bytes != 16);
    };
    return allocate_in_context(cap, call, Kind::pointer, address, pitched_footprint(row_bytes, rows),
                               in_doubt, driver::memory_free);
}

// In full, since all of it can move to the device with no further call.
CUresult allocate_managed(Cap& cap, const DriverCall& call, CUdeviceptr* address, std::size_t bytes,
                          unsigned flags) {
    const auto in_doubt = [flags] { return flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST; };
    return allocate_in_context(cap, call, Kind::pointer, address, footprint(bytes), in_doubt,
                               driver::memory_free, true);
}

CUresult free_now(Cap& cap, const DriverCall& call, CUdeviceptr address) {
    const CUresult result = give_back(cap, call, cap.holdings.take(Kind::pointer, address));
    remeasure();  // It may have been a pool's.
    return result;
}

// A pool goes on counting the memory until it has really let go of it.
CUresult free_in_stream(Cap& cap, const DriverCall& call, CUdeviceptr address, CUstream /*stream*/) {
    return give_back(cap, call, cap.holdings.take(Kind::pointer, address));
}

}  // namespace deft::memory
