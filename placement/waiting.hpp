// A wait that Ctrl-C ends, without a signal handler of Deft's.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

namespace deft::placement {

/// Gives the pause before the next try, or nothing when the wait is over.
using Attempt = std::function<std::optional<std::chrono::nanoseconds>()>;

/// Repeats `attempt`, and passes on what it throws. False if the calling thread ran the application's handler
/// for SIGINT, SIGTERM, SIGHUP or SIGQUIT first: Python's only notes the signal, and acts once the call
/// returns.
///
/// A handler shows only as an interrupted sleep. So the caller does nothing but sleep, and the attempts are
/// made on a thread that has ended when this returns.
bool repeat_until_interrupted(const Attempt& attempt);

}  // namespace deft::placement
