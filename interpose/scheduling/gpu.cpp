#include "interpose/scheduling/gpu.hpp"

#include "interpose/memory/cap.hpp"

namespace deft::scheduling {

std::optional<std::uint64_t> Gpu::allocated_bytes() const {
    return memory::allocated_on(device_);
}

}  // namespace deft::scheduling
