// Stream-ordered allocations from a device's default pool, made of blocks so that they can move. The driver's
// pool keeps the small ones, and the application sees both parts as one.
#include <algorithm>
#include <atomic>
#include <span>

#include "interpose/driver/api.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/memory/sizes.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/swapping/blocks.hpp"
#include "interpose/swapping/calls.hpp"
#include "interpose/swapping/devices.hpp"
#include "interpose/swapping/fence.hpp"
#include "interpose/swapping/freed.hpp"
#include "support/log.hpp"

namespace deft::swapping {
namespace {

using State = Block::State;

/// Only a call that has succeeded leaves memory. Some fail routinely, such as a thread's first one, after
/// which the runtime gives it a context and makes the call again.
CUresult note_memory_that_stays(CUresult result, std::size_t bytes) {
    if (static constinit std::atomic<bool> noted{false};
        result == CUDA_SUCCESS && bytes > largest_packed && !noted.load() && !noted.exchange(true)) {
        log(LogLevel::warn,
            "DEFT_SWAP cannot move stream-ordered memory (cudaMallocAsync) from a graph, a green context or "
            "a pool other than the device's default one, so that stays on the GPU");
        with_inventory(
            [](Inventory& inventory) { inventory.anchor = std::max(inventory.anchor, shm::Anchor::pool); });
    }
    return result;
}

/// 0 if no cached block fits, with at most a quarter to spare. The stream's own need no look at their fences.
CUdeviceptr reuse(CUmemoryPool pool, std::size_t bytes, const Stream& stream) {
    const std::uint64_t least = memory::footprint(bytes);
    Blocks of_others;
    const CUdeviceptr own = with_inventory([&](Inventory& inventory) -> CUdeviceptr {
        const auto& cached = inventory.pool(pool).cached;
        for (auto at = cached.lower_bound({least, 0}); at != cached.end() && at->first - least <= least / 4;
             ++at) {
            const CUdeviceptr address = at->second;
            const Block& block = inventory.blocks().at(address);
            if (block.fence == nullptr || block.fence->is_in(stream)) {
                inventory.reuse_block(address, block.serial, bytes);
                return address;
            }
            of_others.emplace_back(address, block);
        }
        return 0;
    });
    if (own != 0) {
        return own;
    }
    const auto found = std::ranges::find_if(of_others, [bytes](const auto& each) {
        return is_idle(each.second) && with_inventory([&](Inventory& inventory) {
                   return inventory.reuse_block(each.first, each.second.serial, bytes);
               });
    });
    return found != of_others.end() ? found->first : 0;
}

CUresult grow(CUmemoryPool pool, CUdeviceptr& address, std::size_t bytes, const contexts::Context& context) {
    // Blocks are never split or joined, so a program whose sizes change would otherwise fill the device.
    shrink_cache(pool, with_inventory([pool](const Inventory& inventory) {
                     const Pool& known = inventory.pool(pool);
                     return known.given_out.now + known.given_out.peak;
                 }));
    const auto build = [&] { return build_block(address, bytes, context, pool); };
    return memory::through_cap(memory::Counting::counted, memory::allocate_for_pool, build, &address, bytes,
                               context.device);
}

/// Without a `pool`, it is the device's current one.
Answer serve(CUdeviceptr* address, std::size_t bytes, std::optional<CUmemoryPool> pool, CUstream handle) {
    if (address == nullptr || bytes <= largest_packed || passing_through()) {
        return std::nullopt;
    }
    const std::optional<Stream> stream = find_stream(handle);
    if (!stream || !can_swap_on(stream->context.device)) {
        return std::nullopt;
    }
    const CUdevice device = stream->context.device;
    const driver::Scope scope(stream->context.handle);
    CUmemoryPool by_default = nullptr;
    CUmemoryPool asked = pool.value_or(nullptr);
    if (driver::default_pool(&by_default, device) != CUDA_SUCCESS ||
        (!pool && driver::device_pool(&asked, device) != CUDA_SUCCESS) || asked != by_default) {
        return std::nullopt;
    }
    CUdeviceptr start = reuse(asked, bytes, *stream);
    const CUresult result = start != 0 ? CUDA_SUCCESS : grow(asked, start, bytes, stream->context);
    *address = result == CUDA_SUCCESS ? start : 0;
    // For anything else, the driver knows best what to answer.
    return result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY ? Answer(result) : std::nullopt;
}

/// Under the inventory's lock.
void note_fenced(const Inventory& inventory, CUmemoryPool pool) {
    if (pool == nullptr || inventory.pool(pool).release_threshold != UINT64_MAX) {
        waits_release_blocks.store(true);
    }
}

}  // namespace

Answer allocate_in_stream(CUdeviceptr* address, std::size_t bytes, CUstream stream) {
    return serve(address, bytes, std::nullopt, stream);
}

Answer allocate_from_pool(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream stream) {
    return serve(address, bytes, pool, stream);
}

CUresult leave_in_stream(PFN_cuMemAllocAsync_v11020 real, CUdeviceptr* address, std::size_t bytes,
                         CUstream stream) {
    return note_memory_that_stays(real(address, bytes, stream), bytes);
}

CUresult leave_to_pool(PFN_cuMemAllocFromPoolAsync_v11020 real, CUdeviceptr* address, std::size_t bytes,
                       CUmemoryPool pool, CUstream stream) {
    return note_memory_that_stays(real(address, bytes, pool, stream), bytes);
}

Answer free_in_stream(CUdeviceptr address, CUstream handle) {
    if (with_inventory([address](Inventory& all) { return all.live_block(address) == nullptr; }) ||
        !driver::runs_work(handle)) {
        return std::nullopt;
    }
    const std::optional<Stream> stream = find_stream(handle);
    std::shared_ptr<const Fence> fence = stream ? Fence::at_end_of(*stream) : nullptr;
    return with_inventory([&](Inventory& inventory) -> Answer {
        Block* const block = inventory.live_block(address);
        if (block == nullptr) {
            return std::nullopt;
        }
        inventory.free_block(address, fence != nullptr ? State::fenced : State::freed);
        block->fence.swap(fence);
        note_fenced(inventory, block->pool);
        return CUDA_SUCCESS;
    });
}

// The driver does not wait here either. The block keeps its fence, which covers the work of its earlier use.
Answer free_to_pool(CUdeviceptr address) {
    auto* const pool = with_inventory([address](Inventory& inventory) -> CUmemoryPool {
        const Block* const block = inventory.live_block(address);
        if (block == nullptr || block->pool == nullptr) {
            return nullptr;
        }
        inventory.free_block(address, State::fenced);
        note_fenced(inventory, block->pool);
        return block->pool;
    });
    if (pool == nullptr) {
        return std::nullopt;
    }
    shrink_pool(pool,
                with_inventory([pool](const Inventory& all) { return all.pool(pool).release_threshold; }));
    return CUDA_SUCCESS;
}

CUresult trim_pool(PFN_cuMemPoolTrimTo_v11020 real, CUmemoryPool pool, std::size_t keep) {
    const std::uint64_t in_blocks =
        with_inventory([pool](const Inventory& inventory) { return inventory.pool(pool).reserved.now; });
    // The driver's part goes first, since it cannot move.
    const CUresult result = real(pool, keep - std::min<std::size_t>(keep, in_blocks));
    if (result == CUDA_SUCCESS) {
        shrink_pool(pool, keep);
    }
    return result;
}

// A peak is the sum of the two parts' peaks, which need not have coincided.
CUresult get_pool_attribute(PFN_cuMemPoolGetAttribute_v11020 real, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void* value) {
    const CUresult result = real(pool, attribute, value);
    const std::uint64_t in_blocks = with_inventory([&](const Inventory& inventory) -> std::uint64_t {
        const Pool& known = inventory.pool(pool);
        switch (attribute) {
            case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
                return known.reserved.now;
            case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
                return known.reserved.peak;
            case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
                return known.used.now;
            case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
                return known.used.peak;
            default:
                return 0;
        }
    });
    if (result == CUDA_SUCCESS && in_blocks != 0) {
        *static_cast<cuuint64_t*>(value) += in_blocks;
    }
    return result;
}

CUresult set_pool_attribute(PFN_cuMemPoolSetAttribute_v11020 real, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void* value) {
    const CUresult result = real(pool, attribute, value);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    with_inventory([&](Inventory& inventory) {
        Pool& known = inventory.pools[pool];
        if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
            known.release_threshold = *static_cast<const cuuint64_t*>(value);
        } else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) {
            known.reserved.peak = known.reserved.now;
        } else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) {
            known.used.peak = known.used.now;
        }
        if (!known.cached.empty()) {
            note_fenced(inventory, pool);
        }
    });
    return result;
}

CUresult set_pool_access(PFN_cuMemPoolSetAccess_v11020 real, CUmemoryPool pool, const CUmemAccessDesc* access,
                         std::size_t count) {
    CUresult result = real(pool, access, count);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    for (const CUmemAccessDesc& each : std::span(access, count)) {
        with_inventory([&](Inventory& inventory) { update_access(inventory.pools[pool].access, each); });
        for (const auto& [address, block] :
             blocks_that([pool](const Block& one) { return one.pool == pool; })) {
            // One that another thread has ended meanwhile needs no access.
            if (const CUresult granted = grant(address, block, each);
                granted != CUDA_SUCCESS && with_inventory([start = address](const Inventory& all) {
                    return all.blocks().contains(start);
                })) {
                result = granted;
            }
        }
    }
    return result;
}

// A default pool cannot be destroyed, so this one has no blocks.
CUresult destroy_pool(PFN_cuMemPoolDestroy_v11020 real, CUmemoryPool pool) {
    const CUresult result = real(pool);
    if (result == CUDA_SUCCESS) {
        with_inventory([pool](Inventory& inventory) { inventory.pools.erase(pool); });
    }
    return result;
}

}  // namespace deft::swapping
