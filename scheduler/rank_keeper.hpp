#pragma once

#include <atomic>
#include <chrono>

#include "policy/catch_up.hpp"
#include "scheduler/collectives.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/neighbours.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// Lets the ranks of a held job catch up with each other, as policy/catch_up.hpp describes.
class RankKeeper {
public:
    RankKeeper(const shm::Membership& membership, const Meter& meter, const Neighbours& neighbours)
        : membership_(membership), meter_(meter), neighbours_(neighbours) {}

    Collectives& collectives() { return collectives_; }

    /// Whether a kernel could be waiting for held work: that of another stream, or of another member of its
    /// job.
    [[nodiscard]] bool may_have_peers() const {
        return meter_.has_had_several_queues() || neighbours_.job_has_other_members();
    }

    /// For the watchdog. Returns how soon it should be called again.
    std::chrono::nanoseconds step(std::chrono::nanoseconds now);

private:
    /// Returns how much longer the hold must last before that can be told.
    std::chrono::nanoseconds learn_from_hold(std::chrono::nanoseconds held_for, std::chrono::nanoseconds now);

    const shm::Membership& membership_;
    const Meter& meter_;
    const Neighbours& neighbours_;
    Collectives collectives_;
    policy::CatchUpRule rule_;
};

}  // namespace deft::scheduler
