// Keeps this process's recording. One lock guards it, and is never held during a call to the driver or the
// loader, either of which may wait for another thread's launch.
#pragma once

#include <array>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "interpose/driver/api.hpp"
#include "interpose/recording/call_stacks.hpp"
#include "interpose/recording/sample_limits.hpp"
#include "interpose/recording/stopwatch.hpp"
#include "interpose/recording/work_table.hpp"
#include "interpose/scheduling/submission.hpp"
#include "report/timeline.hpp"
#include "scheduler/planning/kernel_names.hpp"

namespace deft::recording {

class Recorder {
    struct GpuState;
    struct ContextState;

    struct Sample {
        driver::Timer timer;
        WorkTally* tally = nullptr;
        report::Timeline::StreamId stream = nullptr;
        nanoseconds submitted{0};
        nanoseconds host_time{0};    ///< For which the stream had to wait for the call.
        nanoseconds held_before{0};  ///< The process's total.
        nanoseconds work_ends{0};    ///< By the estimates, and no later.
        nanoseconds mark{0};         ///< The timeline's `work_added`, with this work.
        bool ended_late = false;     ///< The stream may have waited for the second event.
        std::optional<nanoseconds> time{};
    };

public:
    /// Work between the two sides of its call.
    struct Submitting {
        scheduling::Stream* stream = nullptr;
        scheduling::Work work;
        scheduling::WorkKind kind = scheduling::WorkKind::kernel;
        std::shared_ptr<ContextState> context{};
        WorkTally* tally = nullptr;
        nanoseconds backlog{0};  ///< Of its stream.
        std::optional<Sample> sample{};
        nanoseconds begin{0};
    };

    /// What a call waits for. It stays valid if another thread destroys the stream or the context meanwhile.
    struct Target {
        std::shared_ptr<ContextState> context{};
        report::Timeline::StreamId stream = nullptr;  ///< Null for the whole context.
    };

    /// A call that waits for the GPU, or that copies while the host waits.
    struct Wait {
        const char* name = nullptr;
        report::Call call;
        bool drains = false;  ///< All earlier work of its target has finished by its end.
        report::Counts counts;
    };

    /// Null unless the process runs under `deft report`, has had a context, and is scheduled.
    static Recorder* get();

    /// Call after a context was made or retained.
    static void context_begins(const scheduling::Context& context, bool is_new);

    explicit Recorder(report::Recording& recording) : recording_(recording) {}

    /// For a green context, whose events would outlive it.
    void destroy_events_in(const contexts::Context& context);
    void forget(const contexts::Context& context);

    Submitting begin_work(scheduling::Stream& stream, const scheduling::Work& work,
                          scheduling::WorkKind kind);
    /// `part` is what the time in the call counts as.
    void end_work(Submitting& submitting, report::Part part, bool succeeded);

    Target target_of(const scheduling::Stream& stream);
    /// It does not ask the driver, so the context may have ended. The target is then empty.
    Target target_of(CUcontext context);
    void add_wait(const Target& target, const Wait& wait);

    /// An allocation, or some loading. `context` is the current one, if any, and may have ended.
    void add_host_call(CUcontext context, const report::Call& call);

    void event_recorded(CUevent event, const scheduling::Stream& stream);
    void event_awaited(CUevent event, const scheduling::Stream& stream);

private:
    struct GpuState {
        const scheduling::Gpu* gpu = nullptr;
        std::uint32_t place = 0;
        report::GpuRecord* record = nullptr;
        std::optional<report::Timeline> timeline{};  ///< From its first work on.
        nanoseconds held{0};                         ///< The total at the last call.
    };

    /// Shared, since another thread may still be using it when its context ends.
    struct ContextState {
        GpuState& gpu;
        Stopwatch stopwatch;
        contexts::Life life;
        SampleLimits limits{};
        std::vector<driver::Timer> spare_timers{};
        std::list<Sample> pending{};
        std::size_t samples_out = 0;  ///< Also those that a thread has taken out of `pending`.
        nanoseconds collected_at{0};
    };

    struct EventTime {
        CUevent event = nullptr;
        nanoseconds time{0};
    };

    /// Each takes the lock that the caller holds, and may release it for a while.
    std::shared_ptr<ContextState> state_of(const scheduling::Context& context,
                                           std::unique_lock<std::mutex>& lock, bool is_new = false);
    void collect(ContextState& context, nanoseconds now, std::unique_lock<std::mutex>& lock);

    std::shared_ptr<ContextState> find_state(CUcontext context);
    void learn_from(const Sample& sample, ContextState& context, nanoseconds now);
    void account_for(const report::Call& call);
    static report::Timeline& timeline_of(GpuState& gpu, nanoseconds now);
    EventTime& slot_of(CUevent event);
    std::string name_of(const Submitting& submitting);

    report::Recording& recording_;
    CallStacks stacks_{recording_};
    scheduler::KernelNames names_;

    std::mutex mutex_;
    WorkTable work_{recording_};
    std::list<GpuState> gpus_;
    std::map<std::uint64_t, std::shared_ptr<ContextState>> contexts_;  ///< By serial.
    std::array<EventTime, 1024> event_times_{};                        ///< The latest, by hash.
};

}  // namespace deft::recording
