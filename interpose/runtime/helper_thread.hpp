#pragma once

#include <csignal>
#include <functional>

namespace deft::scheduling {

/// On the calling thread.
class AllSignalsBlocked {
public:
    AllSignalsBlocked();
    ~AllSignalsBlocked();
    AllSignalsBlocked(const AllSignalsBlocked&) = delete;
    AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;

private:
    sigset_t previous_{};
};

/// Starts a thread that lives as long as the process and takes none of the application's signals.
/// Throws std::system_error.
void start_helper_thread(const char* name, std::function<void()> body);

}  // namespace deft::scheduling
