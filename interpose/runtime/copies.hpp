// A process can have two copies of Deft: one from LD_PRELOAD, and one that a container gets by
// /etc/ld.so.preload. Each would join the table, and count the same work and memory.
#pragma once

#include "config/options.hpp"

namespace deft {

/// The options as they are for the first copy, and with the mode `off` for any other.
Options for_this_copy(Options options);

}  // namespace deft
