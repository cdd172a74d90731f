#include "interpose/parking/scheduler_link.hpp"

#include <stdexcept>
#include <utility>

#include "interpose/runtime/helper_thread.hpp"
#include "interpose/scheduling/captures.hpp"
#include "interpose/scheduling/scheduler.hpp"
#include "shm/table/parked.hpp"

namespace deft::parking {

bool has_work() {
    bool busy = scheduling::open_captures.load() != 0;
    scheduling::Scheduler::for_each_gpu(
        [&busy](scheduling::Gpu& gpu) { busy = busy || gpu.activity().snapshot().running(); });
    return busy;
}

void start_thread(const char* name, std::function<void()> body) {
    scheduling::start_helper_thread(name, std::move(body));
}

TableSlot::TableSlot(CUdevice device) : gpu_(scheduling::Scheduler::find_gpu(device)) {
    if (gpu_ == nullptr) {
        throw std::runtime_error("it is not in the table, so Deft cannot tell whether it has work");
    }
    if (gpu_->membership().seat().is_private()) {
        throw std::runtime_error("it is not in the table, so it cannot claim the room to go on");
    }
}

void TableSlot::mark_parked(std::uint64_t needed_bytes) const {
    gpu_->keeper().set_parked(needed_bytes);
}

void TableSlot::mark_resident() const {
    gpu_->keeper().set_parked(std::nullopt);
}

std::uint64_t TableSlot::claim_room() const {
    return shm::begin_restore(gpu_->membership());
}

}  // namespace deft::parking
