// All that parking asks of the scheduler and of the table.
#pragma once

#include <cstdint>

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {
class Gpu;
}

namespace deft::parking {

/// Whether the process has unfinished work on any GPU, or an open stream capture.
bool has_work();

/// The process's slot in the table of one GPU.
class TableSlot {
public:
    /// A std::runtime_error says why the process has none.
    explicit TableSlot(CUdevice device);

    /// Also withdraws a claim.
    void mark_parked(std::uint64_t needed_bytes) const;
    void mark_resident() const;

    /// Announces a restore, and returns the bytes that other processes have claimed for theirs.
    [[nodiscard]] std::uint64_t claim_room() const;
    [[nodiscard]] std::uint64_t reserved_for_others() const;

    /// Has one member with DEFT_SWAP make room. False if there is none that would.
    [[nodiscard]] bool ask_for_room(std::uint64_t needed_bytes, std::uint64_t free_bytes) const;

private:
    scheduling::Gpu* gpu_;
};

}  // namespace deft::parking
