// The driver functions that have no hook. A parked process must wake before any of them, so each is exported
// too, and a process that may park gets a stand-in from each lookup. Otherwise an export is one more jump.
#pragma once

namespace deft::routing {

/// Finds what stands behind each export now, so that no later call has to wait for the loader's lock.
void resolve_exports();

/// What to hand out in place of the driver's `function`: itself, unless the process may park.
void* trampoline_to(const char* name, void* function);

}  // namespace deft::routing
