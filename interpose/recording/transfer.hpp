// What a copy's arguments say about the memory on either side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "interpose/driver/cuda.hpp"

namespace deft::recording {

enum class Memory : std::uint8_t { device, pinned, pageable };

Memory memory_at(const void* address);

struct Transfer {
    Memory target = Memory::device;
    Memory source = Memory::device;
    std::size_t bytes = 0;

    [[nodiscard]] bool touches(Memory kind) const { return target == kind || source == kind; }

    /// A few values for the host to look at. What it costs is the wait, and not the bytes.
    [[nodiscard]] bool reads_a_result() const {
        constexpr std::size_t few = 4096;
        return target != Memory::device && source == Memory::device && bytes <= few;
    }
};

/// For CUDA_MEMCPY2D and CUDA_MEMCPY3D.
template <typename Shape>
Transfer transfer_of_shape(const Shape& shape, std::size_t depth) {
    const auto side = [](CUmemorytype type, const void* host, CUdeviceptr unified) {
        if (type == CU_MEMORYTYPE_UNIFIED) {
            return memory_at(reinterpret_cast<const void*>(unified));
        }
        return type == CU_MEMORYTYPE_HOST ? memory_at(host) : Memory::device;
    };
    return {side(shape.dstMemoryType, shape.dstHost, shape.dstDevice),
            side(shape.srcMemoryType, shape.srcHost, shape.srcDevice),
            shape.WidthInBytes * shape.Height * depth};
}

/// Fills, prefetches and batches count as within the device.
template <typename... Args>
Transfer transfer_of(Args... args) {
    // With two device addresses it may be the generic call, which takes the host's too.
    constexpr bool generic = (0 + ... + (std::is_same_v<Args, CUdeviceptr> ? 1 : 0)) == 2;
    Transfer transfer;
    bool is_target = true;
    const auto look_at = [&]<typename Arg>(Arg arg) {
        if constexpr (std::is_same_v<Arg, void*>) {
            transfer.target = memory_at(arg);
        } else if constexpr (std::is_same_v<Arg, const void*>) {
            transfer.source = memory_at(arg);
        } else if constexpr (generic && std::is_same_v<Arg, CUdeviceptr>) {
            (is_target ? transfer.target : transfer.source) = memory_at(reinterpret_cast<const void*>(arg));
            is_target = false;
        } else if constexpr (std::is_same_v<Arg, std::size_t>) {
            transfer.bytes = arg;
        } else if constexpr (std::is_same_v<Arg, const CUDA_MEMCPY2D*>) {
            transfer = arg != nullptr ? transfer_of_shape(*arg, 1) : transfer;
        } else if constexpr (std::is_same_v<Arg, const CUDA_MEMCPY3D*>) {
            transfer = arg != nullptr ? transfer_of_shape(*arg, arg->Depth) : transfer;
        }
    };
    (look_at(args), ...);
    return transfer;
}

}  // namespace deft::recording
