#pragma once

#include "shm/file/bus_mask.hpp"

namespace deft::libc {

/// While it lives, the kernel has the signal mask that the application has set, for a call that reads it,
/// changes it or hands it on.
class ApplicationMask {
public:
    ApplicationMask() { shm::restore_application_mask(); }
    ~ApplicationMask() { shm::unblock_bus_if_needed(); }
    ApplicationMask(const ApplicationMask&) = delete;
    ApplicationMask& operator=(const ApplicationMask&) = delete;
};

}  // namespace deft::libc
