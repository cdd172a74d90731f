#pragma once

#include <csignal>
#include <functional>

#include "shm/file/bus_mask.hpp"

namespace deft::scheduling {

/// On the calling thread. It still survives a fault in a shared file.
class AllSignalsBlocked {
public:
    AllSignalsBlocked();
    ~AllSignalsBlocked();
    AllSignalsBlocked(const AllSignalsBlocked&) = delete;
    AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;

private:
    shm::BusUnblocked unblocked_;
    sigset_t previous_{};
};

/// Starts a thread that lives as long as the process and takes none of the application's signals.
/// Throws std::system_error.
void start_helper_thread(const char* name, std::function<void()> body);

}  // namespace deft::scheduling
