#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "predictor/kernel_profile.hpp"

namespace deft::scheduler {

struct LoggedLaunch {
    predictor::WorkKey key = 0;
    predictor::WorkKey function = 0;
    const char* call = nullptr;  ///< The driver call, for work that is no kernel.
    std::uint64_t graph = 0;     ///< The executable's handle, for a graph.
    std::uint32_t host_ns = 0;
    std::uint16_t gate_ns = 0;  ///< The host's time for the gate before it, or 0.
    bool after_wait = false;
};

/// Notes a stretch of launches in order, with the host's time between them. It runs only while the planner
/// wants a new stretch, and never waits: a launch that finds it busy goes unnoted.
class LaunchLog {
public:
    static constexpr std::size_t capacity = 16384;

    struct CallTimes {
        std::chrono::nanoseconds entered{0};
        std::chrono::nanoseconds passed_on{0};  ///< To the driver.
    };

    [[nodiscard]] bool has_room() const { return has_room_.load(std::memory_order_relaxed); }

    /// Call when the driver has returned. It fills in `host_ns` and `after_wait`.
    void launched(LoggedLaunch entry, const CallTimes& times, bool stream_was_drained);

    /// The application has waited, and all its work is done if `drained`. Where that is unknown, the stream
    /// of the next launch decides.
    void waited(std::optional<bool> drained) {
        if (has_room()) {
            note_wait(drained);
        }
    }

    // For the planner alone.
    [[nodiscard]] bool running() const { return running_; }
    void start();
    void stop() {
        running_ = false;
        has_room_.store(false, std::memory_order_relaxed);
    }
    [[nodiscard]] std::vector<LoggedLaunch> entries() const;

private:
    void note_wait(std::optional<bool> drained);

    bool running_ = false;
    std::atomic<bool> has_room_{false};  ///< Relaxed: the lock guards the rest.

    mutable std::mutex mutex_;
    std::vector<LoggedLaunch> entries_;
    std::chrono::nanoseconds host_resumed_{0};
    bool after_wait_ = false;
    bool maybe_after_wait_ = false;
};

}  // namespace deft::scheduler
