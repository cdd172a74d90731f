#include "interpose/recording/transfer.hpp"

#include "interpose/driver/api.hpp"

namespace deft::recording {

Memory memory_at(const void* address) {
    unsigned type = 0;  // It stays 0 for memory that the driver does not know.
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void* value = &type;
    driver::pointer_attributes(1, &attribute, &value, reinterpret_cast<CUdeviceptr>(address));
    if (type == 0) {
        return Memory::pageable;
    }
    return type == CU_MEMORYTYPE_HOST ? Memory::pinned : Memory::device;
}

}  // namespace deft::recording
