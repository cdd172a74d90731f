// When the recorder may put timing events into a context's streams. They take places in the driver's work
// queues and hold up what shares a queue, and a program must finish with them if it does without.
#pragma once

#include <chrono>
#include <cstddef>

#include "interpose/scheduling/submission.hpp"

namespace deft::recording {

/// For one context, and one thread at a time.
class SampleLimits {
public:
    /// How many samples may be in the queues.
    static std::size_t most_at_once(bool for_new_work);

    /// Call it before each submission, also for work that needs no sample.
    bool allow_timing(const scheduling::Stream& stream, scheduling::WorkKind kind,
                      std::chrono::nanoseconds now);

private:
    std::size_t streams_seen_ = 0;  ///< Those that have run kernels, also if they have ended.
    std::chrono::nanoseconds settled_at_{0};
};

}  // namespace deft::recording
