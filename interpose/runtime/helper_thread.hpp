#pragma once

#include <csignal>
#include <functional>

#include "shm/file/bus_mask.hpp"

namespace deft::runtime {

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
/// Throws std::runtime_error, naming the cause and the fix.
void start_helper_thread(const char* name, std::function<void()> body);

/// The same for a body that holds a shm::BusUnblocked only while it touches a shared file. In between, a
/// SIGBUS that is sent to the process cannot pass through this thread, which would delay it.
void start_helper_thread_with_bus_blocked(const char* name, std::function<void()> body);

/// The work of a helper thread that serves the scheduler.
struct HelperLoop {
    /// Repeated until Deft passes calls through. It includes the sleep, which whoever stops Deft cuts short.
    std::function<void()> round;
    /// Runs once after that. The exit waits for it, so that the thread is not in the driver or in a file.
    std::function<void()> last_step{};
    /// Repeated from then on.
    std::function<void()> afterwards{};
};

void start_helper_loop(const char* name, HelperLoop loop);

/// At most for a second: a thread may be stuck in a file system, or need a lock that the exit interrupted.
void wait_for_last_steps();

}  // namespace deft::runtime
