#pragma once

#include <cerrno>

#include "interpose/parking/interruptible_sleep.hpp"

namespace deft::memory {

/// While Deft reads files or sleeps in one of the application's calls, errno stays and no cancellation acts.
class Unnoticed {
public:
    Unnoticed() = default;
    ~Unnoticed() { errno = saved_errno_; }
    Unnoticed(const Unnoticed&) = delete;
    Unnoticed& operator=(const Unnoticed&) = delete;

private:
    int saved_errno_ = errno;
    parking::NotCancelled not_cancelled_;
};

}  // namespace deft::memory
