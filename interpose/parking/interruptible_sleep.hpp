#pragma once

#include <pthread.h>

#include <chrono>

namespace deft::parking {

/// A CUDA call is no cancellation point, though the sleeps in it are.
class NotCancelled {
public:
    NotCancelled() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
    ~NotCancelled() { ::pthread_setcancelstate(previous_, nullptr); }
    NotCancelled(const NotCancelled&) = delete;
    NotCancelled& operator=(const NotCancelled&) = delete;

private:
    int previous_ = PTHREAD_CANCEL_ENABLE;
};

/// Returns true if SIGINT cut the sleep short. The application's handler has then run, as it would have
/// anyway. Other signals may end the sleep early too, but give false.
bool sleep_unless_interrupted(std::chrono::milliseconds duration);

}  // namespace deft::parking
