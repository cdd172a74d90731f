#include "interpose/scheduling/copy_pieces.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/gpu.hpp"
#include "interpose/scheduling/work_queues.hpp"
#include "support/device.hpp"

namespace deft::scheduling {
namespace {

// Each takes about 0.15 ms on an H200.
constexpr std::size_t piece_over_bus = 8 * mebibyte;
constexpr std::size_t piece_on_device = 256 * mebibyte;
constexpr std::size_t most_pieces = 128;

constexpr int pinned_host = -1;

/// A device's number, or `pinned_host`. Empty for other memory, and for a range that leaves its allocation:
/// the driver refuses that, and must then copy nothing.
std::optional<int> location_of(CUdeviceptr address, std::size_t size) {
    unsigned type = 0;
    unsigned managed = 0;
    int device = 0;
    CUdeviceptr start = 0;
    std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
    std::array<void*, attributes.size()> values{&type, &managed, &device, &start};
    const CUdeviceptr last = address + size - 1;
    if (last < address ||
        driver::pointer_attributes(attributes.size(), attributes.data(), values.data(), last) !=
            CUDA_SUCCESS ||
        (type != CU_MEMORYTYPE_DEVICE && type != CU_MEMORYTYPE_HOST) || managed != 0 || start == 0 ||
        address < start) {
        return std::nullopt;
    }
    return type == CU_MEMORYTYPE_DEVICE ? device : pinned_host;
}

std::size_t piece_size(CUdeviceptr target, CUdeviceptr source, std::size_t size) {
    const bool overlaps = std::max(target, source) - std::min(target, source) < size;
    if (size <= piece_over_bus || overlaps) {
        return size;
    }
    const auto to = location_of(target, size);
    const auto from = location_of(source, size);
    if (!to || !from || (to == pinned_host && from == pinned_host)) {
        return size;
    }
    const std::size_t piece = to == from ? piece_on_device : piece_over_bus;
    return piece * ((size - 1) / (piece * most_pieces) + 1);
}

}  // namespace

bool PieceBudget::try_add(const scheduler::Queue& queue) {
    meter_.read_reports();
    // With no room to spare, a piece is added only where it need not queue.
    const Piece oldest = lack_of_queue_room() == nullptr ? pieces_[oldest_] : last_;
    if (oldest.is_queued()) {
        return false;
    }
    last_ = pieces_[oldest_] = {&queue, queue.submitted()};
    oldest_ = (oldest_ + 1) % pieces_.size();
    return true;
}

bool PieceBudget::has_room_for(std::size_t count) const {
    meter_.read_reports();
    for (std::size_t index = 0; index < count; ++index) {
        if (pieces_[(oldest_ + index) % pieces_.size()].is_queued()) {
            return false;
        }
    }
    return true;
}

CopyPieces::CopyPieces(Stream* stream, CUdeviceptr target, CUdeviceptr source, std::size_t size)
    : piece_(stream != nullptr ? piece_size(target, source, size) : size) {
    if (stream != nullptr && piece_ < size && stream->context.gpu.member().tracker().try_exclude_others()) {
        stream_ = stream;
    }
}

CopyPieces::~CopyPieces() {
    if (stream_ != nullptr) {
        stream_->context.gpu.member().tracker().admit_others();
    }
}

std::size_t CopyPieces::next(std::size_t left) {
    if (stream_ == nullptr || left <= piece_) {
        return left;
    }
    Gpu& gpu = stream_->context.gpu;
    const bool others_wait = gpu.member().tracker().snapshot().open_calls() > 1;
    return !others_wait && gpu.piece_budget().try_add(stream_->queue) ? piece_ : left;
}

}  // namespace deft::scheduling
