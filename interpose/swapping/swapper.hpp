// DEFT_SWAP: a thread stops the process and moves its device memory to the host when another one needs the
// room, when it parks, or for `deft pause --release`. It brings the memory back when a call waits for it.
#pragma once

#include "interpose/runtime/contexts.hpp"

namespace deft::swapping {

/// Whether the process has DEFT_SWAP, and had it in time. Once true, it stays so, but not in a child.
bool is_on();

// None of these throws.

/// Call it right after cuInit, so that Deft learns of the exit just before the driver does.
void cuda_started();

void context_begins(const contexts::Context& context);
void context_ended(const contexts::Context& context);

}  // namespace deft::swapping
