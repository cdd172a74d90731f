#include "interpose/recording/sample_limits.hpp"

#include "interpose/scheduling/work_queues.hpp"
#include "support/log.hpp"

namespace deft::recording {

using namespace std::chrono_literals;

std::size_t SampleLimits::most_at_once(bool for_new_work) {
    // Each takes up to three places, and a full queue blocks the host for which its kernel may be waiting.
    if (scheduling::lack_of_queue_room() != nullptr) {
        return 1;
    }
    return for_new_work ? 128 : 64;
}

bool SampleLimits::allow_timing(const scheduling::Stream& stream, scheduling::WorkKind kind,
                                std::chrono::nanoseconds now) {
    if (!stream.context.sampler.enabled()) {
        static constinit WarnOnce warn;
        warn(
            "deft report times no work while streams may share one of the driver's {} work queues, so it "
            "may show too little GPU time; set CUDA_DEVICE_MAX_CONNECTIONS=32",
            scheduling::work_queue_count());
        return false;
    }
    // The sampler counts a stream only within its first launch. It may be one more than there are queues,
    // or be followed by such a one, and an event that is already in a queue cannot be called back.
    if (kind != scheduling::WorkKind::copy && !stream.runs_kernels.load()) {
        // A program that makes a stream for each request must not stay untimed for good.
        constexpr std::size_t streams_of_a_start = 64;
        ++streams_seen_;
        if (streams_seen_ > 1 && streams_seen_ <= streams_of_a_start) {
            settled_at_ = now + 20ms;
        }
        return false;
    }
    return now >= settled_at_;
}

}  // namespace deft::recording
