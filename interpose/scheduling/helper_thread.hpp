#pragma once

#include <functional>

namespace deft::scheduling {

/// Starts a thread that lives as long as the process and takes none of the application's signals.
/// Throws std::system_error.
void start_helper_thread(const char* name, std::function<void()> body);

}  // namespace deft::scheduling
