// A collective kernel spins until its peers arrive. If they stand at closed gates, it is time-sliced with the
// urgent process for a whole request. So they may catch up with it, and all then stop just behind it.
#pragma once

#include <chrono>
#include <optional>

#include "policy/arbiter.hpp"
#include "policy/company.hpp"

namespace deft::policy {

/// A held process's kernel that runs for longer than this is taken to be waiting for a peer. `predicted` is
/// the time of all its long kernels that are running, and `others` is how many processes share the GPU with
/// it.
constexpr std::chrono::nanoseconds longest_drain(std::chrono::nanoseconds predicted, unsigned others) {
    return (2 * predicted + slice) * (others + 1) + slice;
}

/// Tells how far a held member's work may go on.
class CatchUpRule {
public:
    /// A peer that has just left a collective says so only at its next look.
    static constexpr std::chrono::microseconds grace{200};
    /// In one hold. The peers may be far behind, or on another machine.
    static constexpr std::chrono::milliseconds longest{12};
    /// Catch-ups in vain only cost the urgent process, so a rest follows this many in a row. One alone may be
    /// chance: the gate closed just as two streams were leaving a collective, and only one got through.
    static constexpr unsigned most_failures = 3;
    static constexpr std::chrono::seconds rest{1};

    struct Reading {
        std::chrono::nanoseconds now{0};
        std::optional<std::chrono::nanoseconds> held_since{};
        bool in_collective = false;
        bool peer_in_collective = false;  ///< A held member of its job, on any GPU.
    };

    CatchUp update(const Reading& reading);

    /// Whether work has passed a gate in the present hold.
    [[nodiscard]] bool has_begun() const { return verdict_ != CatchUp::none || spent_.count() > 0; }

private:
    Reading last_;
    CatchUp verdict_ = CatchUp::none;
    std::chrono::nanoseconds spent_{0};
    unsigned failures_ = 0;
    std::chrono::nanoseconds awaited_since_ = never;
    std::chrono::nanoseconds rest_until_{0};
};

}  // namespace deft::policy
