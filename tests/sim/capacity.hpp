// How much of each device's memory this process has taken.
#pragma once

#include "tests/sim/state.hpp"

namespace deft::sim {

/// Takes the bytes for as long as it lives, or fails the call. A device of -1 is the host.
class Backing {
public:
    Backing(int device, std::size_t size);
    ~Backing();
    Backing(const Backing&) = delete;
    Backing& operator=(const Backing&) = delete;

    [[nodiscard]] std::size_t size() const { return size_; }

private:
    int device_;
    std::size_t size_;
};

/// Fails the call if the process has had no context on the device yet, and there is no room for one.
void take_context_memory(int device);

/// For a checkpoint, and for a restore, which fails if there is no room.
void give_up_all_memory();
void take_back_all_memory();

int device_of(const CUmemLocation& location);

/// Addresses that are never handed out again, for memory that no work can use.
CUdeviceptr unique_addresses(std::size_t size);

/// False if no pool gave that address. The memory is the pool's again once `freed`, if any, is done.
bool return_to_pool(CUdeviceptr address, const OperationPtr& freed);

Node allocation_node(CUDA_MEM_ALLOC_NODE_PARAMS& parameters);
void free_arrays_of(const Context& context);

}  // namespace deft::sim
