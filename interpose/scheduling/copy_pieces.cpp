#include "interpose/scheduling/copy_pieces.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "interpose/driver/api.hpp"

namespace deft::scheduling {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
// Each takes about 0.15 ms on an H200.
constexpr std::size_t piece_over_bus = 8 * mebibyte;
constexpr std::size_t piece_on_device = 256 * mebibyte;
// A stream takes about 1,024 operations before it blocks the host, and each piece may bring a gate.
constexpr std::size_t most_pieces = 128;

enum class Memory : std::uint8_t { device, pinned, other };

/// `other` also for a range that leaves its allocation.
Memory memory_at(CUdeviceptr address, std::size_t size) {
    unsigned type = 0;
    unsigned managed = 0;
    CUdeviceptr start = 0;
    std::size_t length = 0;
    std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                          CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, attributes.size()> values{&type, &managed, &start, &length};
    if (driver::pointer_attributes(attributes.size(), attributes.data(), values.data(), address) !=
            CUDA_SUCCESS ||
        managed != 0 || address < start || size > length || address - start > length - size) {
        return Memory::other;
    }
    if (type == CU_MEMORYTYPE_DEVICE) {
        return Memory::device;
    }
    return type == CU_MEMORYTYPE_HOST ? Memory::pinned : Memory::other;
}

}  // namespace

std::size_t copy_piece_size(CUdeviceptr target, CUdeviceptr source, std::size_t size) {
    const bool overlaps = std::max(target, source) - std::min(target, source) < size;
    if (size <= piece_over_bus || overlaps) {
        return size;
    }
    const Memory to = memory_at(target, size);
    const Memory from = memory_at(source, size);
    if (to == Memory::other || from == Memory::other || (to == Memory::pinned && from == Memory::pinned)) {
        return size;
    }
    const std::size_t piece = to == from ? piece_on_device : piece_over_bus;
    return std::min(size, piece * ((size - 1) / (piece * most_pieces) + 1));
}

}  // namespace deft::scheduling
