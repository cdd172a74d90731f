#include "interpose/scheduling/context.hpp"

#include <utility>

#include "interpose/driver/api.hpp"

namespace deft::scheduling {

CUresult Context::set_up(const contexts::Context& known, const shm::Membership& membership) {
    handle = known.handle;
    life = known.life;
    own_stream_ = nullptr;
    if (slot_page_.address == nullptr) {
        slot_page_ = membership.map_slot_page();
    }
    const driver::Scope scope(handle);
    sampler.restart(handle);
    if (driver::has_one_work_queue() ||
        driver::stream_create(&own_stream_, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS ||
        driver::event_create(&own_event_, CU_EVENT_DEFAULT) != CUDA_SUCCESS) {
        own_event_ = nullptr;
    }
    CUdeviceptr page = 0;
    CUresult result =
        driver::host_register(slot_page_.address, slot_page_.size, CU_MEMHOSTREGISTER_DEVICEMAP);
    // Still registered if it served a green context.
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
        result = driver::host_device_pointer(&page, slot_page_.address, 0);
    }
    slot_address.store(result == CUDA_SUCCESS ? page + slot_page_.slot_offset : 0, std::memory_order_relaxed);
    ready = true;
    return result;
}

void Context::destroy_handles() {
    if (own_event_ != nullptr) {
        driver::event_destroy(std::exchange(own_event_, nullptr));
    }
    if (own_stream_ != nullptr) {
        driver::stream_destroy(std::exchange(own_stream_, nullptr));
    }
}

void Context::touch_gpu() {
    // An event with timing needs the compute engine. A memory operation does not, and brings no switch.
    if (const contexts::Use use(life); use && own_event_ != nullptr) {
        const driver::Scope scope(handle);
        driver::event_record(own_event_, own_stream_);
    }
}

}  // namespace deft::scheduling
