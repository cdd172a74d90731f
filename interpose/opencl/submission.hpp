// What Deft does around a call that gives a device work, or waits for it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "interpose/opencl/device.hpp"
#include "interpose/opencl/observer.hpp"

namespace deft::opencl {

/// Spans a call in which the host waits for these queues. An object, since the thread may be cancelled.
class HostWait {
public:
    explicit HostWait(std::span<const cl_command_queue> queues);
    ~HostWait();
    HostWait(const HostWait&) = delete;
    HostWait& operator=(const HostWait&) = delete;

private:
    std::vector<Device*> devices_;
};

/// Spans one call that enqueues a command.
class Submission {
public:
    /// Tells the work tracker, places a sync point if one is due, and blocks while the process is held.
    explicit Submission(const Work& work);
    ~Submission();
    Submission(const Submission&) = delete;
    Submission& operator=(const Submission&) = delete;

    [[nodiscard]] bool is_scheduled() const { return command_.queue != nullptr; }

    /// With the event of the command that the vendor has accepted. True if it has taken one reference over.
    [[nodiscard]] bool enqueued(cl_event event);

private:
    void prepare(const Work& work);
    void end();

    Command command_;
    scheduler::Member* member_ = nullptr;  ///< Null once the tracker knows that the call is over.
    scheduler::WorkTracker::Change change_ = scheduler::WorkTracker::Change::none;
    bool is_kernel_;
    bool may_be_long_ = false;
    bool found_drained_ = false;
    std::optional<scheduler::LoggedLaunch> logged_;
    scheduler::LaunchLog::CallTimes times_;
    std::optional<HostWait> wait_;
};

}  // namespace deft::opencl
