// The process's own checkpoint, and the room that it needs on the host and on each device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpose/driver/cuda.hpp"
#include "interpose/scheduling/gpu.hpp"
#include "support/device.hpp"
#include "support/subprocess.hpp"

namespace deft::parking {

/// Made on a thread of the application. Then for one thread at a time, with all its signals blocked.
class Checkpoint {
public:
    struct Outcome {
        bool holds_driver = false;  ///< No call may reach the driver before try_restore() succeeds.
        CUresult lasting_failure = CUDA_SUCCESS;
    };

    /// False if the host has no room for the process's device memory now. A std::runtime_error says why the
    /// process can never park.
    bool prepare(const std::vector<scheduling::Gpu*>& gpus);

    /// After prepare(), with all calls blocked. Does not throw.
    Outcome make();

    /// Empty while a device has no room. Any error is for good.
    std::optional<CUresult> try_restore();

private:
    struct Place {
        scheduling::Gpu* gpu;
        Device before;
        std::uint64_t needed = 0;
    };

    void measure(std::uint64_t resident_before);
    bool has_room();
    CUresult restore();

    Program nvidia_smi_{"nvidia-smi"};
    std::vector<Place> places_;
    bool checkpointed_ = false;
    bool waiting_ = false;
    bool warned_of_host_ = false;
    CUresult failure_ = CUDA_SUCCESS;
};

std::string checkpoint_refusal(CUresult result);

}  // namespace deft::parking
