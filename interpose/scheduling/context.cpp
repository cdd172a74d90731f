#include "interpose/scheduling/context.hpp"

#include "interpose/driver/api.hpp"

namespace deft::scheduling {

CUresult Context::register_slot(const shm::Membership& membership) {
    if (slot_page.address == nullptr) {
        slot_page = membership.map_slot_page();
    }
    slot_address = 0;
    const driver::Scope scope(handle);
    CUresult result = driver::host_register(slot_page.address, slot_page.size, CU_MEMHOSTREGISTER_DEVICEMAP);
    // Still registered if the context outlived a call that might have destroyed it.
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
        CUdeviceptr page = 0;
        result = driver::host_device_pointer(&page, slot_page.address, 0);
        slot_address = result == CUDA_SUCCESS ? page + slot_page.slot_offset : 0;
    }
    return result;
}

void Context::touch_gpu() {
    const driver::Scope scope(handle);
    if (slot_address == 0 || (own_stream == nullptr &&
                              driver::stream_create(&own_stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)) {
        return;
    }
    static const int how = std::atoi(std::getenv("WARM") ? std::getenv("WARM") : "0");
    if (how == 1) {
        if (!own_event)
            driver::event_create(&own_event, 0);
        driver::event_record(own_event, own_stream);
    } else if (how == 2) {
        driver::fill_async(slot_address + offsetof(shm::Slot, scratch), 0, 1, own_stream);
    } else if (how == 3) {
        CUstreamBatchMemOpParams s{};
        s.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
        s.writeValue.address = slot_address + offsetof(shm::Slot, scratch);
        driver::stream_memory_operations(own_stream, 1, &s, 0);
    }
}

}  // namespace deft::scheduling
