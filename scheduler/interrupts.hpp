// Notices Ctrl-C and its like in a paused process. A handler such as Python's only sets a flag, which the
// program reads when its wait for the GPU is over. So the work that it waits for must be let through.
//
// All of this is lock-free, and may be called in a signal handler.
#pragma once

#include <csignal>

namespace deft::scheduler {

/// Puts a counter in front of the application's present handlers of SIGINT, SIGTERM and SIGHUP. Their flags
/// and masks stay, and so does a signal that has no handler.
void count_interrupts();

unsigned interrupts_counted();

/// For a handler that the kernel has reported: the one that the application had set.
sighandler_t without_counter(sighandler_t handler);

}  // namespace deft::scheduler
