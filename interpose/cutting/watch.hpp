// What one call into cuBLAS gives the GPU, as Deft's own hooks on the driver see it.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

#include "interpose/driver/cuda.hpp"
#include "interpose/scheduling/submission.hpp"
#include "predictor/kernel_profile.hpp"

namespace deft::cutting {

/// All of a launch that must not change with the size of a product.
struct Kernel {
    CUfunction function = nullptr;
    std::array<unsigned, 3> block{};
    unsigned shared_bytes = 0;
    std::array<unsigned, 3> cluster{};
    std::uint64_t attributes = 0;  ///< A hash of which ones it has.
    bool cooperative = false;

    bool operator==(const Kernel&) const = default;
};

struct Launch {
    Kernel kernel;
    std::array<unsigned, 3> grid{};

    bool operator==(const Launch&) const = default;
};

/// From a hook's arguments. Empty for a call that is not a launch of a form that cuBLAS is known to use.
template <typename... Args>
std::optional<Launch> launch_in(Args... /*args*/) {
    return std::nullopt;
}
std::optional<Launch> launch_in(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                CUstream stream, void** parameters, void** extra);
std::optional<Launch> launch_in(const CUlaunchConfig* config, CUfunction function, void** parameters,
                                void** extra);

class Watch {
public:
    /// `problem` tells apart the problems that one kernel solves with one grid, so that each is timed by
    /// itself.
    Watch(CUstream stream, predictor::WorkKey problem) : stream_(stream), problem_(problem) {}

    /// For each of the driver's calls that gives the GPU work, in place of Submission::prepare().
    void prepare(scheduling::Submission& submission, scheduling::Work work, CUstream stream,
                 const std::optional<Launch>& launch);

    /// Empty unless the call made exactly one launch, in its own stream, and nothing else but fills.
    [[nodiscard]] std::optional<Launch> only_launch() const { return steps_ == 1 ? launch_ : std::nullopt; }

    /// Of the last launch, if it has been timed before.
    [[nodiscard]] std::optional<std::chrono::nanoseconds> time() const { return time_; }

private:
    CUstream stream_;
    predictor::WorkKey problem_;
    int steps_ = 0;
    std::optional<Launch> launch_;
    std::optional<std::chrono::nanoseconds> time_;
};

/// Set while this thread is in a call into cuBLAS that Deft follows.
inline constinit thread_local Watch* watch = nullptr;

}  // namespace deft::cutting
