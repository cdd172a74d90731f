// What the scheduler must hear of, other than submissions. Only the registry's callbacks may throw.
#pragma once

#include <cstdint>

#include "interpose/driver/cuda.hpp"
#include "interpose/runtime/contexts.hpp"

namespace deft::scheduling {

/// Makes a call in which the host waits for the GPU, and holds the less urgent processes meanwhile.
CUresult host_waits(const DriverCall& call);

/// The application has seen some work finish.
void check_for_completion();

enum class Asking : std::uint8_t { wait, query };

/// Makes the application's wait or query. With a stream, its answer spares Deft a question of its own.
CUresult ask_about_work(Asking asking, CUstream handle, const DriverCall& call);

/// Makes a call by which a stream waits for the host or for another process. Such a wait is no work.
CUresult wait_outside(CUstream handle, const DriverCall& call);

void capture_begins(CUstream origin);
void capture_ended(CUstream origin);

/// Comes before the driver's call, while the handle is still good.
void stream_ends(CUstream stream);

// The registry's news.
void context_begins(const contexts::Context& context);
void context_about_to_end(const contexts::Context& context);
void context_ended(const contexts::Context& context);

}  // namespace deft::scheduling
