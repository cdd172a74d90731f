#pragma once

#include <chrono>
#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "interpose/scheduling/activity.hpp"
#include "interpose/scheduling/calls.hpp"
#include "interpose/scheduling/completion.hpp"
#include "interpose/scheduling/copy_pieces.hpp"
#include "interpose/scheduling/planning.hpp"
#include "interpose/scheduling/points.hpp"
#include "interpose/scheduling/streams.hpp"
#include "interpose/scheduling/table_keeper.hpp"
#include "interpose/tracing/tracer.hpp"
#include "shm/table/membership.hpp"
#include "shm/table/rotation.hpp"
#include "shm/table/turns.hpp"

namespace deft::scheduling {

/// All that a process keeps for one GPU. Never destroyed: its threads and its gate must outlast every hook.
class Gpu {
public:
    /// Joins the GPU's table, or warns and stays apart until it can.
    Gpu(CUdevice device, const std::string& uuid, const Options& options);

    [[nodiscard]] CUdevice device() const { return device_; }
    [[nodiscard]] const shm::Membership& membership() const { return membership_; }
    Activity& activity() { return activity_; }
    StreamSet& streams() { return streams_; }
    CompletionWatch& completion() { return completion_; }
    PointPlacer& points() { return points_; }
    PieceBudget& piece_budget() { return piece_budget_; }
    profiling::Profiler& profiler() { return profiler_; }
    TableKeeper& keeper() { return keeper_; }

    void start_threads();
    /// At exit: the profile and the end of the trace.
    void write_files();

    /// Makes a context ready for scheduling, unless it already is. Null if it has ended.
    Context* adopt(const contexts::Context& known);

    /// For a green context, whose streams and events would outlive it.
    void destroy_handles_in(const contexts::Life& life);
    void forget(const contexts::Life& life);

    /// The watchdog's round. Makes no CUDA call and takes no lock, so nothing that holds up the application
    /// can keep the gate closed. Returns how soon it should run again.
    std::chrono::nanoseconds tend(std::chrono::nanoseconds now);

private:
    CUdevice device_;
    shm::Membership membership_;
    Activity activity_{membership_};
    StreamSet streams_;
    CompletionWatch completion_{membership_, activity_, streams_};
    profiling::Profiler profiler_;
    PointPlacer points_;
    TableKeeper keeper_;
    PieceBudget piece_budget_;
    Planning planning_;
    std::optional<tracing::Tracer> tracer_;

    std::mutex contexts_mutex_;  ///< Taken before the streams' lock.
    std::list<Context> contexts_;

    // The watchdog's own.
    double min_share_;
    std::optional<shm::TurnTaker> turns_;  ///< Made afresh with the slot.
    unsigned rejoins_seen_ = 0;
    shm::Rotation rotation_{membership_};
    std::chrono::nanoseconds next_beat_{0};
};

}  // namespace deft::scheduling
