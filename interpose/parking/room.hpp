// The room that a process needs to park and to wake: on the host for its checkpoint, and on each GPU
// afterwards.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "interpose/parking/nvml_probe.hpp"
#include "interpose/parking/scheduler_link.hpp"
#include "support/device.hpp"
#include "support/log.hpp"
#include "support/subprocess.hpp"

namespace deft::parking {

/// When to restore although nothing tells how much memory is free. Driver R580 loses the process's state if a
/// restore runs out of memory, but a process that never tries is just as lost.
enum class Guess : std::uint8_t { never, as_last_resort, at_once };

/// Made on a thread of the application. Then for one helper thread at a time. Only check_before_parking()
/// throws.
class Room {
public:
    /// False if the host has no room for the process's device memory now. A std::runtime_error says why the
    /// process can never park.
    bool check_before_parking(const std::vector<CUdevice>& devices);

    /// After the checkpoint, for which the process's host memory grew by `saved`. It shows as parked from
    /// then.
    void measure_need(std::uint64_t saved);

    /// True if each GPU has room. That room is then claimed in the table, until one of the next two calls.
    bool claim(Guess guess);
    void withdraw_claim();
    void mark_restored();

private:
    struct Need {
        TableSlot slot;
        Device before;  ///< The GPU as it was just before the checkpoint.
        std::uint64_t bytes = 0;
    };

    [[nodiscard]] std::optional<std::uint64_t> free_memory(const Device& device) const;
    bool claim(const Need& need, Guess guess);
    bool may_guess(Guess guess);

    Program nvidia_smi_{"nvidia-smi"};
    NvmlProbe nvml_;
    std::vector<Need> needs_;
    WarnOnce warn_of_host_;
    bool found_gpu_full_ = false;                            ///< Since the last checkpoint.
    std::optional<std::chrono::nanoseconds> unknown_since_;  ///< When the free memory stopped being known.
};

}  // namespace deft::parking
