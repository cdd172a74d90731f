#include "interpose/parking/scheduler_link.hpp"

#include <algorithm>
#include <stdexcept>

#include "interpose/memory/presence.hpp"
#include "interpose/memory/room.hpp"
#include "interpose/scheduling/captures.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "interpose/swapping/asking.hpp"
#include "shm/table/parked.hpp"

namespace deft::parking {

bool has_work() {
    return scheduling::open_captures.load() != 0 ||
           std::ranges::any_of(scheduling::gpus(),
                               [](scheduling::Gpu* gpu) { return gpu->member().has_unfinished_work(); });
}

TableSlot::TableSlot(CUdevice device) : gpu_(scheduling::find_gpu(device)) {
    if (gpu_ == nullptr) {
        throw std::runtime_error("it is not in the table, so Deft cannot tell whether it has work");
    }
    if (gpu_->member().membership().locked().is_private()) {
        throw std::runtime_error("it is not in the table, so it cannot claim the room to go on");
    }
}

void TableSlot::mark_parked(std::uint64_t needed_bytes) const {
    memory::note_parked(gpu_->device(), needed_bytes);
    gpu_->member().keeper().set_parked(needed_bytes);
}

void TableSlot::mark_resident() const {
    gpu_->member().keeper().set_parked(std::nullopt);
}

std::uint64_t TableSlot::claim_room() const {
    return shm::begin_restore(gpu_->member().membership());
}

bool TableSlot::ask_for_room(std::uint64_t needed_bytes, std::uint64_t free_bytes) const {
    return swapping::ask_for_room(gpu_->device(), needed_bytes, free_bytes);
}

std::uint64_t TableSlot::reserved_for_others() const {
    return memory::kept_for_others_on(gpu_->device());
}

}  // namespace deft::parking
