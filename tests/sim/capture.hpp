// The rules of stream capture. A check that fails the call also invalidates the captures concerned.
#pragma once

#include "tests/sim/state.hpp"

namespace deft::sim {

[[noreturn]] void violate(Capture& capture, CUresult result);

/// The capture that work on this stream goes into, if any. Fails if that capture is invalid, or if this is
/// the legacy stream and a blocking stream is capturing.
Capture* live_capture(const Stream& stream);

/// For calls that a capturing stream does not take.
void check_not_captured(const Stream& stream);
void check_context_sync(const Context& context);

/// For "potentially unsafe" calls, which the calling thread's capture mode may forbid.
void check_unsafe_call();

void abandon_captures(const Context& context);

/// Assumed, not measured: a capture ends with the stream that began it, since no call can end it afterwards.
void abandon_capture_begun_on(const Stream& stream);

}  // namespace deft::sim
