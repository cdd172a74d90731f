// DEFT_LEAN: a new context gives up its stack reservation, until some kernel may need it.
#pragma once

#include <cstddef>

#include "interpose/driver/cuda.hpp"
#include "interpose/lean/image.hpp"
#include "interpose/runtime/contexts.hpp"

namespace deft::lean {

bool wanted();

/// Gives every context its full stack, for good. Fails if the device has no room for that.
CUresult need_full_stack(Risk reason);

void context_begins(const contexts::Context& context);
void context_survived(const contexts::Context& context);
void context_ended(const contexts::Context& context);

/// The application has set a limit in the current context, which wins.
void stack_limit_set();
/// Answers what the limit would be without Deft.
CUresult get_stack_limit(const DriverCall& get, std::size_t* limit);

}  // namespace deft::lean
