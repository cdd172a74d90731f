#pragma once

#include <cstdint>
#include <optional>

#include "interpose/profiling/recorder.hpp"
#include "interpose/scheduling/activity.hpp"
#include "interpose/scheduling/streams.hpp"

namespace deft::scheduling {

enum class WorkKind : std::uint8_t { kernel, graph, copy };

struct Work {
    const char* call = nullptr;     ///< The driver function's name.
    CUfunction function = nullptr;  ///< For a kernel.
    predictor::WorkKey shape = 0;
    /// For a graph with gates inside, where a sample would include the holds.
    std::optional<std::chrono::nanoseconds> duration{};
};

/// Spans one call that gives the GPU work. It does nothing for a call that is being captured.
class Submission {
public:
    /// Turns the process active, which closes the gates below it.
    Submission(CUstream handle, WorkKind kind);
    ~Submission();
    Submission(const Submission&) = delete;
    Submission& operator=(const Submission&) = delete;

    /// False for nearly all launches of a process that is neither preempted nor profiled.
    [[nodiscard]] bool needs_preparing() const {
        return profiled_ || change_ == Activity::Change::burst_began;
    }

    /// Null if the call is not scheduled.
    [[nodiscard]] Stream* stream() const { return stream_ != nullptr && !abandoned() ? stream_ : nullptr; }
    [[nodiscard]] bool outranked() const { return outranked_; }
    /// All earlier work on this GPU had finished.
    [[nodiscard]] bool found_gpu_drained() const { return change_ != Activity::Change::none; }

    /// Places a point if one is due, and starts to time the work if the profile needs that.
    void prepare(const Work& work);

    /// One piece of the call's work has been submitted, and prepare() may follow for the next.
    void piece_submitted();

    /// Takes the real call's result, and returns it.
    CUresult conclude(CUresult result);

private:
    struct Recording {
        profiling::Recorder::Entry entry;
        profiling::Recorder::CallTimes times;
        bool stream_was_drained = false;
    };

    /// True if the process began to exit, or the context ended, while this thread was held.
    [[nodiscard]] bool abandoned() const;
    void place_and_profile(const Work& work);
    void finish_profiling(bool succeeded);

    Stream* stream_ = nullptr;
    WorkKind kind_;
    Activity::Change change_ = Activity::Change::none;
    bool outranked_ = false;
    bool profiled_ = false;
    bool has_point_ = false;
    CUfunction unnamed_ = nullptr;
    profiling::Sampler::Sample* sample_ = nullptr;
    std::optional<Recording> recording_;
};

}  // namespace deft::scheduling
