#pragma once

#include <cstdint>

#include "interpose/scheduling/streams.hpp"

namespace deft::scheduling {

enum class WorkKind : std::uint8_t { kernel, graph, copy };

/// Spans one call that gives the GPU work. It does nothing for a call that is being captured.
class Submission {
public:
    /// Turns the process active, which closes the gates below it.
    Submission(CUstream handle, WorkKind kind);
    ~Submission();
    Submission(const Submission&) = delete;
    Submission& operator=(const Submission&) = delete;

    /// True while a more urgent process is registered on this GPU. Only then is prepare() needed.
    [[nodiscard]] bool may_be_preempted() const { return outranked_; }

    /// Places a point if one is due.
    void prepare(predictor::WorkKey work);

    /// Takes the real call's result, and returns it.
    CUresult conclude(CUresult result);

private:
    Stream* stream_ = nullptr;
    Sampler::Sample* sample_ = nullptr;
    WorkKind kind_;
    bool outranked_ = false;
    bool started_running_ = false;
};

}  // namespace deft::scheduling
