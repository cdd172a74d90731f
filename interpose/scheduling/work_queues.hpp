// The driver feeds a context's streams to the GPU through a few work queues of a fixed size. Whatever Deft
// adds to a stream takes room in them, and a program must finish with Deft if it does without.
#pragma once

#include <cstddef>

namespace deft::scheduling {

/// A host blocks once about 1,024 operations are queued, and a kernel may be waiting for that host. So the
/// queues are made four times as long, where that is safe. Call it before the driver starts.
void lengthen_work_queues();
/// The driver has started, so the variables no longer count.
void work_queues_are_made();

/// Why the queues have no room to spare for gates, with the fix; null if they have.
const char* lack_of_queue_room();

/// With more busy streams than this, some share a queue. An event with timing waits for all kernels in its
/// queue and holds up what follows, which one of those kernels may be waiting for.
std::size_t work_queue_count();

}  // namespace deft::scheduling
