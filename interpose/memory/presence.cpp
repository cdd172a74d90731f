#include "interpose/memory/presence.hpp"

#include "interpose/memory/shared_device.hpp"
#include "interpose/placement/admission.hpp"

namespace deft::memory {
namespace {

void set_presence_everywhere(policy::Presence presence) {
    for (SharedDevice* device = SharedDevice::first(); device != nullptr; device = device->next()) {
        device->set_presence(presence);
    }
}

/// A process that was only evicted stays as it is.
void change_presence_everywhere(policy::Presence from, policy::Presence to) {
    for (SharedDevice* device = SharedDevice::first(); device != nullptr; device = device->next()) {
        if (device->presence() == from) {
            device->set_presence(to);
        }
    }
}

}  // namespace

void note_leaving() {
    set_presence_everywhere(policy::Presence::in_transit);
}

void note_parked(CUdevice device, std::uint64_t needed) {
    for (SharedDevice* each = SharedDevice::first(); each != nullptr; each = each->next()) {
        if (each->ordinal() == device) {
            each->set_parked(needed);
        }
    }
}

bool take_devices_back() {
    // A borrower announces itself and then looks at the lender, so the second look is the one that counts.
    // The first lets further borrowers in while this process waits.
    std::optional<std::uint32_t> borrower = placement::borrower_of_own_devices();
    if (!borrower) {
        change_presence_everywhere(policy::Presence::parked, policy::Presence::in_transit);
        borrower = placement::borrower_of_own_devices();
    }
    if (static constinit WarnOnce warn; borrower && !warn.has_warned()) {
        warn(
            "this parked process has lent its exclusive GPU to a more urgent one (PID {}), and waits for "
            "that to end",
            *borrower);
    }
    return !borrower;
}

void note_staying_away() {
    change_presence_everywhere(policy::Presence::in_transit, policy::Presence::parked);
}

void note_resident() {
    set_presence_everywhere(policy::Presence::resident);
}

}  // namespace deft::memory
