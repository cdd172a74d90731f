// The events that another process records. A stream that waits for one of them waits for that process.
#pragma once

#include "interpose/driver/cuda.hpp"

namespace deft::scheduling {

void shared_event_opened(CUevent event);
void event_ends(CUevent event);

/// It takes no lock in a process that has opened none.
bool is_shared_event(CUevent event);

}  // namespace deft::scheduling
