// From recordings to the split of wall time. Times here are in seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/opencl.hpp"
#include "report/recording.hpp"

namespace deft::report {

/// One process on one GPU.
struct GpuUse {
    std::uint32_t pid = 0;
    std::string process;
    std::int64_t ordinal = 0;
    std::string uuid;
    std::string gpu_name;
    ByPart<double> seconds;  ///< They add up to the wall time.
    Counts counts;
    std::optional<double> launch_seconds;  ///< The median call. Empty if there were too few.
    bool timed = true;                     ///< If not, `busy` is all the time that work was queued.
};

struct KernelUse {
    std::string name;
    std::uint64_t count = 0;
    double seconds = 0;
};

struct CodePlace {
    std::string module;
    std::uint64_t address = 0;
    std::string function{};  ///< Empty if unknown, as is `line`.
    std::string line{};
};

struct SyncUse {
    std::uint32_t pid = 0;
    std::string call;
    std::uint64_t count = 0;
    double seconds = 0;
    std::vector<CodePlace> stack;                 ///< The innermost first.
    std::optional<std::int64_t> opencl_device{};  ///< The number of an enqueue's device.
};

struct Breakdown {
    double wall_seconds = 0;
    std::vector<GpuUse> gpus;
    std::vector<KernelUse> kernels;  ///< The most time first, as are the syncs.
    std::vector<SyncUse> syncs;
    std::vector<OpenclUse> opencl_devices;
    std::vector<OpenclFinding> opencl_findings;  ///< The most time first, as are the enqueues.
    std::vector<SyncUse> enqueues;

    void add(const Recording& recording);

    /// Over all of `gpus`.
    [[nodiscard]] ByPart<double> mean_seconds() const;
};

/// All but start-up, loading and exit.
double working_seconds(const ByPart<double>& seconds);

}  // namespace deft::report
