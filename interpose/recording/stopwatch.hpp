// Times work in one context, with two events around it.
//
// In an idle stream the first event would be reached before the host has submitted the work, and a tiny
// kernel would seem as long as its launch. So a lead-in, a kernel that only waits, can go first.
#pragma once

#include <chrono>
#include <optional>

#include "interpose/driver/timer.hpp"
#include "interpose/scheduling/context.hpp"

namespace deft::recording {

/// It does not change once it is made, so threads share it without a lock. All its handles end with the
/// context.
class Stopwatch {
public:
    /// At 2 GHz; longer on a slower GPU.
    static constexpr std::chrono::microseconds lead_in_time{40};

    /// Loading the lead-in could wait for the application's kernels, so only a `new_context` gets one.
    Stopwatch(const scheduling::Context& context, bool new_context);

    [[nodiscard]] bool ended() const { return life_.ended(); }
    [[nodiscard]] CUcontext context() const { return context_; }

    /// What a sample takes beyond its work, if that could be measured.
    [[nodiscard]] std::optional<std::chrono::nanoseconds> overhead() const { return overhead_; }

    /// Each returns false if there will be no sample.
    bool start(driver::Timer& timer, CUstream stream, bool with_lead_in) const;
    [[nodiscard]] bool stop(driver::Timer& timer, CUstream stream) const;

private:
    /// With a kernel that changes one word: like real work, it is not the lead-in, and touches memory.
    void measure_overhead(CUfunction smallest);

    CUcontext context_;
    contexts::Life life_;
    CUfunction lead_in_ = nullptr;
    std::optional<std::chrono::nanoseconds> overhead_;
};

}  // namespace deft::recording
