// Trampolines stand in for the driver functions that have no hook, since a parked or swapped process must
// wake before any call. Deft exports one for each function, and hands one out at each lookup in a process
// that may park or swap. In any other process, an exported trampoline is just a jump.
#pragma once

namespace deft::routing {

/// Finds the target of each export now, so that no later call has to wait for the loader's lock.
void resolve_exports();

/// What to hand out in place of the driver's `function`: itself, unless the process may park or swap.
void* trampoline_to(const char* name, void* function);

}  // namespace deft::routing
