#pragma once

#include <array>
#include <chrono>

namespace deft::policy {

/// Learns how long to wait for more work after a process's work has finished.
///
/// Waiting costs the time that it takes. Giving up just before the next submission (between two tokens, or a
/// copy and its kernel) costs a penalty. The bridge is the candidate that would have cost least over the
/// recent gaps.
class GapBridge {
public:
    /// `gap` runs from the end of the process's work to its next submission.
    void observe(std::chrono::nanoseconds gap, std::chrono::nanoseconds penalty);

    [[nodiscard]] std::chrono::nanoseconds length() const { return length_; }

private:
    static constexpr std::array<int, 7> candidates_us{0, 40, 80, 150, 300, 600, 1000};

    std::array<double, candidates_us.size()> costs_us_{};
    std::chrono::nanoseconds length_{0};
};

}  // namespace deft::policy
