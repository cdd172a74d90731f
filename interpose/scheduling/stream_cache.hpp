// From a stream's handle to its state, without a lock: each thread remembers the streams that it has used.
#pragma once

#include "interpose/scheduling/streams.hpp"

namespace deft::scheduling {

/// `handle` is not 0. Null if the stream is not scheduled, or is being captured.
Stream* find_stream(CUstream handle);

/// The same, but null unless this thread has lately submitted to it.
Stream* find_known_stream(CUstream handle);

/// Call before a stream's or a context's state is dropped.
void invalidate_stream_caches();

}  // namespace deft::scheduling
