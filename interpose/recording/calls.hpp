// What the hooks tell the recorder. Each function makes the application's call, and returns its result.
#pragma once

#include <functional>

#include "interpose/recording/transfer.hpp"
#include "interpose/scheduling/submission.hpp"
#include "report/parts.hpp"

namespace deft::recording {

// A stream is never the ambiguous 0.

CUresult launch(const DriverCall& call, CUstream stream, const scheduling::Work& work,
                scheduling::WorkKind kind);

/// A fill too. `describe` runs only if the process is recorded.
CUresult copy(const DriverCall& call, CUstream stream, const scheduling::Work& work, bool synchronous,
              const std::function<Transfer()>& describe);

CUresult wait_for_stream(const DriverCall& call, const char* name, CUstream stream);
/// Null is the current one.
CUresult wait_for_context(const DriverCall& call, const char* name, CUcontext context);
CUresult wait_for_event(const DriverCall& call, const char* name);

CUresult record_event(const DriverCall& call, CUevent event, CUstream stream);
CUresult await_event(const DriverCall& call, CUevent event, CUstream stream);

/// A call that only costs the host time, which counts as `part`.
CUresult host_call(const DriverCall& call, report::Part part);

void context_begins(const contexts::Context& context);
void context_about_to_end(const contexts::Context& context);
void context_ended(const contexts::Context& context);

}  // namespace deft::recording
