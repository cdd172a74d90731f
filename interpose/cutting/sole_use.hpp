// Keeps the process's other threads from giving the GPU work. So a product stays one step in its stream's
// order, and nothing that waits for this thread can get in front of a check.
#pragma once

#include <chrono>
#include <functional>

#include "interpose/scheduling/submission.hpp"

namespace deft::cutting {

class SoleUse {
public:
    explicit SoleUse(CUstream handle);
    ~SoleUse();
    SoleUse(const SoleUse&) = delete;
    SoleUse& operator=(const SoleUse&) = delete;

    /// False if it never began, as when another thread was submitting, and once it has been broken.
    explicit operator bool() const;
    /// Only if it began.
    [[nodiscard]] scheduling::Stream& stream() const { return *stream_; }
    [[nodiscard]] bool keeps_others_waiting() const;

    /// Polls, since the work may be waiting for this very thread. False if the sole use is broken, or the
    /// stream makes no progress for `patience`.
    bool wait_until(const std::function<bool()>& condition, std::chrono::nanoseconds patience) const;

    /// Whether one ever lasted until another thread stopped waiting. That thread may have held a lock of
    /// cuBLAS's, and the same would then happen again.
    static bool has_ever_stalled();

private:
    scheduling::Submission submission_;
    scheduling::Stream* stream_ = nullptr;
};

}  // namespace deft::cutting
