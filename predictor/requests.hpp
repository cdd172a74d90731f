// Finds the requests in a run of launches. Neither bursts nor waits mark them: a batch job never pauses,
// and a detection model waits many times in each request. What marks them is that the launches repeat.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace deft::predictor {

/// Whole requests: the launches in [begin, end).
struct RequestSpan {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::uint32_t count = 0;
    /// The repetition reaches back to the start. If not, the work has changed, or it is a loop in a request.
    bool explains_all = false;
};

/// The latest requests, up to about `most_launches` but at least one. A token stands for a launch's function
/// and for whether a wait came before it, and leaves out its shape, which may depend on the data.
/// Empty until the launches have come round twice.
std::optional<RequestSpan> find_requests(std::span<const std::uint64_t> tokens, std::size_t most_launches);

}  // namespace deft::predictor
