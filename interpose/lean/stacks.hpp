// DEFT_LEAN: a new context gives up its stack reservation, until some kernel may need it.
#pragma once

#include <cstddef>

#include "interpose/driver/cuda.hpp"
#include "interpose/lean/image.hpp"

namespace deft::lean {

bool wanted();

/// Gives every context its full stack, for good. Fails if the device has no room for that.
CUresult need_full_stack(Risk reason);

// Each makes the application's call.
CUresult create_context(const DriverCall& create, const CUcontext* context);
CUresult retain_primary(const DriverCall& retain, const CUcontext* context, CUdevice device);
CUresult destroy_context(const DriverCall& destroy, CUcontext context, bool may_survive);
/// For any call that may end a primary context.
CUresult end_primary(const DriverCall& end);

/// The application's own limit wins.
CUresult set_stack_limit(const DriverCall& set);
/// Answers what the limit would be without Deft.
CUresult get_stack_limit(const DriverCall& get, std::size_t* limit);

}  // namespace deft::lean
