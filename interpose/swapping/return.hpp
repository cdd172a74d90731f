// Brings swapped memory back when a call waits for it, and every device has room. If the room goes meanwhile,
// the rest stays on the host until there is some again.
#pragma once

#include <cstdint>
#include <map>

#include "interpose/swapping/residence.hpp"
#include "shm/table/room.hpp"
#include "support/log.hpp"

namespace deft::swapping {

/// For the swapper's thread. It never waits for another member, since that one may be asking this one.
class Return {
public:
    explicit Return(Residence& residence) : residence_(residence) {}

    void round();

private:
    /// Null if the process is not in that device's table.
    shm::Wish* wish_on(CUdevice device);
    bool has_room_or_asks(CUdevice device);
    CUresult bring_back(CUdevice device);
    CUresult try_to_return();

    Residence& residence_;
    std::map<CUdevice, shm::Wish> wishes_;
    /// The driver has refused room that seemed to be free, so it takes more than the pieces' size.
    bool needs_margin_ = false;
    WarnOnce warn_of_waiting_;
    WarnOnce tell_of_failure_;
};

}  // namespace deft::swapping
