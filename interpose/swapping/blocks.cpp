// Plain allocations, made of virtual memory so that they can move.
#include <algorithm>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/captures.hpp"
#include "interpose/swapping/calls.hpp"
#include "interpose/swapping/devices.hpp"
#include "support/device.hpp"
#include "support/log.hpp"

namespace deft::swapping {
namespace {

using Blocks = std::vector<std::pair<CUdeviceptr, Block>>;

/// The driver packs requests up to this size into shared pages, so a page for each would waste memory.
constexpr std::size_t largest_packed = mebibyte;

template <typename Matches>
Blocks blocks_that(const Matches& matches) {
    return with_inventory([&matches](const Inventory& inventory) {
        Blocks found;
        for (const auto& [address, block] : inventory.blocks) {
            if (matches(block)) {
                found.emplace_back(address, block);
            }
        }
        return found;
    });
}

CUresult grant(CUdeviceptr address, std::size_t bytes, CUdevice device) {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, {device}}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const CUresult result = driver::memory_set_access(address, bytes, &access, 1);
    if (result == CUDA_SUCCESS) {
        with_inventory([&](Inventory& inventory) { inventory.note_access(address, bytes, access); });
    }
    return result;
}

/// The first `mapped` bytes have pieces. The addresses go last, since another thread may get them at once.
void dismantle(CUdeviceptr address, std::size_t mapped, std::size_t reserved) {
    if (mapped != 0) {
        driver::memory_unmap(address, mapped);
    }
    release_pieces(with_inventory([&](Inventory& all) { return all.drop_mappings(address, mapped); }));
    driver::address_free(address, reserved);
}

void end_blocks(const Blocks& blocks) {
    for (const auto& [address, block] : blocks) {
        // Another thread may have come first, and the address may since have gone to a new block.
        const bool taken = with_inventory([&, start = address, serial = block.serial](Inventory& inventory) {
            const auto found = inventory.blocks.find(start);
            return found != inventory.blocks.end() && found->second.serial == serial &&
                   inventory.blocks.erase(start) == 1;
        });
        if (taken) {
            dismantle(address, block.reserved, block.reserved);
        }
    }
}

/// Waits for all work that could use them, as the driver's own free does. That would ruin a capture, so
/// during one they are left to the next allocation or free. At exit they are left to the driver.
CUresult end_freed_blocks() {
    const Blocks freed = blocks_that([](const Block& block) { return block.freed; });
    if (freed.empty() || contexts::closed() ||
        (scheduling::open_captures.load() != 0 && !passing_through())) {
        return CUDA_SUCCESS;
    }
    CUresult result = CUDA_SUCCESS;
    for (const contexts::Context& context : contexts::all_live()) {
        const bool reaches_one = with_inventory([&](Inventory& inventory) {
            return std::ranges::any_of(freed, [&](const auto& each) {
                return each.second.owner == context.life.serial() ||
                       inventory.peers[each.second.device].contains(context.device);
            });
        });
        if (const contexts::Use use(context.life, contexts::Use::Length::may_wait); use && reaches_one) {
            const driver::Scope scope(context.handle);
            result = std::max(result, driver::context_synchronize());
        }
    }
    end_blocks(freed);
    return result;
}

bool mark_freed(CUdeviceptr address) {
    return with_inventory([address](Inventory& inventory) {
        auto* const block = inventory.block_at(address);
        if (block == nullptr || block->first != address) {
            return false;
        }
        block->second.freed = true;
        return true;
    });
}

CUresult add_piece(CUdeviceptr address, std::size_t bytes, const CUmemAllocationProp& properties) {
    Handle real = 0;
    if (const CUresult result = driver::handle_create(&real, bytes, &properties, 0); result != CUDA_SUCCESS) {
        return result;
    }
    if (const CUresult result = driver::memory_map(address, bytes, 0, real, 0); result != CUDA_SUCCESS) {
        driver::handle_release(real);
        return result;
    }
    with_inventory([&](Inventory& inventory) {
        const Handle name = inventory.add(properties, bytes, real);
        inventory.note_mapping(name, address, bytes);
        inventory.drop_reference(name);
    });
    return CUDA_SUCCESS;
}

CUresult build(CUdeviceptr& address, std::size_t bytes, const contexts::Context& context) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, {context.device}};
    // A network card can reach any plain allocation.
    properties.allocFlags.gpuDirectRDMACapable = static_cast<unsigned char>(
        driver::attribute_of(context.device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
    std::size_t page = 0;
    if (driver::handle_granularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS ||
        page == 0) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    const auto in_pages = [page](std::size_t size) { return ((size - 1) / page + 1) * page; };
    const std::size_t unit = in_pages(unit_on(context.device));
    // Or it would fill the device for a moment, and others' allocations would fail for nothing.
    if (bytes > unit && bytes > free_memory_on(context.device).value_or(SIZE_MAX / 2)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    Block block{bytes, in_pages(bytes), context.device, context.owner};
    const Arrival arrival(block.device, block.reserved);
    CUresult result = driver::address_reserve(&address, block.reserved, page, 0, 0);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    for (std::size_t mapped = 0; mapped < block.reserved; mapped += unit) {
        result = add_piece(address + mapped, std::min(unit, block.reserved - mapped), properties);
        if (result != CUDA_SUCCESS) {
            dismantle(address, mapped, block.reserved);
            return result;
        }
    }
    // In one step, so that a peer that is enabled meanwhile either is in the list or finds the block.
    std::set<CUdevice> users = with_inventory([&](Inventory& inventory) {
        block.serial = ++inventory.last_block;
        inventory.blocks.emplace(address, block);
        return inventory.peers[block.device];
    });
    users.insert(block.device);
    for (const CUdevice user : users) {
        result = result == CUDA_SUCCESS ? grant(address, block.reserved, user) : result;
    }
    if (result != CUDA_SUCCESS) {
        end_blocks({{address, block}});
    }
    return result;
}

}  // namespace

CUresult allocate(PFN_cuMemAlloc_v3020 real, CUdeviceptr* address, std::size_t bytes) {
    const auto context = address != nullptr && bytes > largest_packed
                             ? contexts::find(driver::current_context())
                             : std::nullopt;
    if (!context || passing_through() || !can_swap_on(context->device)) {
        return real(address, bytes);
    }
    end_freed_blocks();
    const driver::Scope scope(context->handle);
    CUdeviceptr start = 0;
    const CUresult result = build(start, bytes, *context);
    *address = result == CUDA_SUCCESS ? start : 0;
    // For anything else, the driver knows best what to answer.
    return result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY ? result : real(address, bytes);
}

CUresult free_now(PFN_cuMemFree_v3020 real, CUdeviceptr address) {
    return mark_freed(address) ? end_freed_blocks() : real(address);
}

CUresult free_in_stream(PFN_cuMemFreeAsync_v11020 real, CUdeviceptr address, CUstream stream) {
    return driver::runs_work(stream) && mark_freed(address) ? CUDA_SUCCESS : real(address, stream);
}

CUresult get_range(PFN_cuMemGetAddressRange_v3020 real, CUdeviceptr* start, std::size_t* bytes,
                   CUdeviceptr address) {
    const bool answered = with_inventory([&](Inventory& inventory) {
        const auto* const block = inventory.block_at(address);
        if (block != nullptr && start != nullptr) {
            *start = block->first;
        }
        if (block != nullptr && bytes != nullptr) {
            *bytes = block->second.bytes;
        }
        return block != nullptr;
    });
    return answered ? CUDA_SUCCESS : real(start, bytes, address);
}

CUresult get_ipc_handle(PFN_cuIpcGetMemHandle_v4010 real, CUipcMemHandle* handle, CUdeviceptr address) {
    if (with_inventory([address](Inventory& all) { return all.block_at(address) == nullptr; })) {
        return real(handle, address);
    }
    static constinit WarnOnce tell;
    tell.error(
        "with DEFT_SWAP, this memory cannot be shared with another process through cudaIpcGetMemHandle; "
        "unset "
        "DEFT_SWAP, or in PyTorch set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    return CUDA_ERROR_NOT_SUPPORTED;
}

// The driver's call covers plain allocations only, and these are none to it.
CUresult enable_peer(PFN_cuCtxEnablePeerAccess_v4000 real, CUcontext peer, unsigned flags) {
    const CUresult result = real(peer, flags);
    const auto user = result == CUDA_SUCCESS ? contexts::find(driver::current_context()) : std::nullopt;
    const auto holder = user ? contexts::find(peer) : std::nullopt;
    if (user && holder) {
        with_inventory([&](Inventory& inventory) { inventory.peers[holder->device].insert(user->device); });
        for (const auto& [address, block] :
             blocks_that([&holder](const Block& each) { return each.device == holder->device; })) {
            grant(address, block.reserved, user->device);
        }
    }
    return result;
}

void free_blocks_of(const contexts::Context& context) {
    end_blocks(blocks_that([&context](const Block& block) { return block.owner == context.life.serial(); }));
}

}  // namespace deft::swapping
