#pragma once

#include <chrono>

namespace deft::parking {

/// Returns true if SIGINT cut the sleep short. The application's handler has then run, as it would have
/// anyway. Other signals may end the sleep early too, but give false.
bool sleep_unless_interrupted(std::chrono::milliseconds duration);

}  // namespace deft::parking
