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

}  // namespace deft::scheduling
