// All that the scheduler needs of a GPU programming interface, such as CUDA.
#pragma once

#include <cstdint>
#include <optional>

#include "predictor/workload.hpp"
#include "support/quantities.hpp"

namespace deft::scheduler {

/// After `unknown`, ordered from the busiest.
enum class Progress : std::uint8_t {
    unknown,  ///< Another thread is looking just now.
    working,
    waiting,  ///< All that is left stands behind a wait for the host or for another process.
    finished,
};

/// One process's work on one GPU. No method waits for that work.
class Backend {
public:
    /// Also tells the meter what has finished. Any thread may ask.
    virtual Progress progress() = 0;

    /// Learns from the timed launches that have finished.
    virtual void collect_timings() = 0;

    /// Gives the GPU a moment of work, so that the driver switches to this process now.
    virtual void switch_in() = 0;

    /// Chooses the kind of preemption point for this mode.
    virtual predictor::PointKind use_mode(Mode mode) = 0;

    /// The process has a new slot in the table, or its old one was written afresh. False if this must be
    /// called again later.
    virtual bool follow_slot() = 0;

    /// The device memory that the application has asked for, if that is known.
    [[nodiscard]] virtual std::optional<std::uint64_t> allocated_bytes() const = 0;

protected:
    ~Backend() = default;
};

}  // namespace deft::scheduler
