// Times whatever goes into a stream between start() and stop(), with two events.
#pragma once

#include <chrono>
#include <optional>
#include <utility>

#include "interpose/driver/api.hpp"

namespace deft::driver {

/// Its events are made at the first start() or sooner, and end with their context. Use it within a Scope of
/// that.
class Timer {
public:
    bool create() { return ensure(start_) && ensure(end_); }

    /// False if there will be no time, as in a capture. So is stop(), since another thread may meanwhile have
    /// begun a capture that forbids the legacy stream.
    bool start(CUstream stream) { return record(start_, stream); }
    bool stop(CUstream stream) { return record(end_, stream); }

    /// Whether the GPU has reached start(), or stop(). True after an error too.
    [[nodiscard]] bool has_started() const { return event_query(start_) != CUDA_ERROR_NOT_READY; }
    [[nodiscard]] bool has_stopped() const { return event_query(end_) != CUDA_ERROR_NOT_READY; }
    [[nodiscard]] bool wait() const { return event_synchronize(end_) == CUDA_SUCCESS; }

    [[nodiscard]] std::optional<std::chrono::nanoseconds> time() const { return time_between(start_, end_); }

    void destroy() {
        for (CUevent event : {std::exchange(start_, nullptr), std::exchange(end_, nullptr)}) {
            if (event != nullptr) {
                event_destroy(event);
            }
        }
    }

private:
    bool record(CUevent& event, CUstream stream) {
        return runs_work(stream) && create() && event_record(event, stream) == CUDA_SUCCESS;
    }
    static bool ensure(CUevent& event) {
        return event != nullptr || event_create(&event, CU_EVENT_DEFAULT) == CUDA_SUCCESS;
    }

    CUevent start_ = nullptr;
    CUevent end_ = nullptr;
};

}  // namespace deft::driver
