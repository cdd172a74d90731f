// What the driver keeps for pools and graphs. It lets go at any synchronisation, so it is asked each time.
#pragma once

#include "interpose/driver/cuda.hpp"
#include "interpose/memory/shared_device.hpp"

namespace deft::memory {

Retention retention_of_pool(CUmemoryPool pool);
Retention retention_of_graphs(const SharedDevice& device);

}  // namespace deft::memory
