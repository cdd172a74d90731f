// The main reason for an idle GPU, and what to try.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "report/breakdown.hpp"

namespace deft::report {

/// A GPU on which a launch takes much longer than on the program's others.
struct SlowLaunches {
    std::size_t gpu = 0;  ///< Its place in the breakdown.
    double seconds = 0;
    double usual_seconds = 0;
};

struct Diagnosis {
    std::optional<Part> cause;  ///< Empty if the GPU is kept busy, or was not used.
    std::vector<std::string_view> advice;
    std::vector<SlowLaunches> slow_launches;
};

/// It leaves start-up aside, which would otherwise be the cause in any short run.
Diagnosis diagnose(const Breakdown& breakdown);

}  // namespace deft::report
