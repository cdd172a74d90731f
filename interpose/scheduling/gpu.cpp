#include "interpose/scheduling/gpu.hpp"

#include "interpose/driver/api.hpp"
#include "interpose/memory/cap.hpp"

namespace deft::scheduling {
namespace {

bool under_mps(CUdevice device) {
    return driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0;
}

}  // namespace

Gpu::Gpu(CUdevice device, const std::string& uuid, const Options& options, const Accounts& accounts)
    : device_(device),
      member_({uuid, driver::model_of(device), device, under_mps(device)}, options, accounts, *this),
      points_(member_, under_mps(device)) {}

std::optional<std::uint64_t> Gpu::allocated_bytes() const {
    return memory::allocated_on(device_);
}

}  // namespace deft::scheduling
