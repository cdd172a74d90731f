// The driver's calls in a process with DEFT_SWAP. Each takes the real function and its arguments, and hands
// whatever is not in the inventory on to it.
#pragma once

#include <bit>
#include <cstddef>
#include <optional>
#include <tuple>
#include <vector>

#include "interpose/runtime/contexts.hpp"
#include "interpose/swapping/inventory.hpp"

namespace deft::swapping {

// plain.cpp
CUresult allocate(PFN_cuMemAlloc_v3020 real, CUdeviceptr* address, std::size_t bytes);
CUresult free_now(PFN_cuMemFree_v3020 real, CUdeviceptr address);
CUresult get_range(PFN_cuMemGetAddressRange_v3020 real, CUdeviceptr* start, std::size_t* bytes,
                   CUdeviceptr address);
CUresult get_ipc_handle(PFN_cuIpcGetMemHandle_v4010 real, CUipcMemHandle* handle, CUdeviceptr address);
CUresult enable_peer(PFN_cuCtxEnablePeerAccess_v4000 real, CUcontext peer, unsigned flags);
void free_blocks_of(const contexts::Context& context);

// pools.cpp
CUresult trim_pool(PFN_cuMemPoolTrimTo_v11020 real, CUmemoryPool pool, std::size_t keep);
CUresult get_pool_attribute(PFN_cuMemPoolGetAttribute_v11020 real, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void* value);
CUresult set_pool_attribute(PFN_cuMemPoolSetAttribute_v11020 real, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void* value);
CUresult set_pool_access(PFN_cuMemPoolSetAccess_v11020 real, CUmemoryPool pool, const CUmemAccessDesc* access,
                         std::size_t count);
CUresult destroy_pool(PFN_cuMemPoolDestroy_v11020 real, CUmemoryPool pool);
// For the allocations that allocate_in_stream and allocate_from_pool leave to the driver.
CUresult leave_in_stream(PFN_cuMemAllocAsync_v11020 real, CUdeviceptr* address, std::size_t bytes,
                         CUstream stream);
CUresult leave_to_pool(PFN_cuMemAllocFromPoolAsync_v11020 real, CUdeviceptr* address, std::size_t bytes,
                       CUmemoryPool pool, CUstream stream);

/// Empty if the call is left to the driver.
using Answer = std::optional<CUresult>;

// These come before the cap, which charges for a block from its making to its end, and not for each use. They
// take no real function, and a stream is never the ambiguous 0.
Answer allocate_in_stream(CUdeviceptr* address, std::size_t bytes, CUstream stream);
Answer allocate_from_pool(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream stream);
Answer free_in_stream(CUdeviceptr address, CUstream handle);
Answer free_to_pool(CUdeviceptr address);

// handles.cpp
CUresult create_handle(PFN_cuMemCreate_v10020 real, Handle* handle, std::size_t bytes,
                       const CUmemAllocationProp* properties, unsigned long long flags);
CUresult retain_handle(PFN_cuMemRetainAllocationHandle_v11000 real, Handle* handle, void* address);
CUresult release_handle(PFN_cuMemRelease_v10020 real, Handle handle);
CUresult map(PFN_cuMemMap_v10020 real, CUdeviceptr address, std::size_t bytes, std::size_t offset,
             Handle handle, unsigned long long flags);
CUresult unmap(PFN_cuMemUnmap_v10020 real, CUdeviceptr address, std::size_t bytes);
CUresult set_access(PFN_cuMemSetAccess_v10020 real, CUdeviceptr address, std::size_t bytes,
                    const CUmemAccessDesc* access, std::size_t count);
CUresult get_properties(PFN_cuMemGetAllocationPropertiesFromHandle_v10020 real,
                        CUmemAllocationProp* properties, Handle handle);

/// The driver's handle for the application's; 0 for a name that has ended.
Handle real_handle(Handle handle);
/// The same, for a call after which the memory must stay where it is.
Handle share_handle(Handle handle);
void share_range(CUdeviceptr address, std::size_t bytes);

/// Releases pieces that have ended, and then says so in the tables.
void release_pieces(const std::vector<Handle>& real_handles);

// For the calls that let something outside the process reach memory. `At` is the place of an argument.

template <std::size_t At>
inline constexpr auto with_shared_handle = [](auto real, auto... args) {
    std::tuple arguments(args...);
    std::get<At>(arguments) = share_handle(std::get<At>(arguments));
    return std::get<At>(arguments) != 0 ? std::apply(real, arguments) : CUDA_ERROR_INVALID_VALUE;
};

/// A size follows the address, unless that is the last argument.
template <std::size_t At>
inline constexpr auto with_shared_range = [](auto real, auto... args) {
    const std::tuple arguments(args..., std::size_t{1});
    share_range(std::bit_cast<CUdeviceptr>(std::get<At>(arguments)), std::get<At + 1>(arguments));
    return real(args...);
};

}  // namespace deft::swapping
