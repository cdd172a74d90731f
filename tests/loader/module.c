// Built into several objects, each of which can call dlsym from its own place in the search order.
#include <dlfcn.h>

#include "tests/loader/old_dlsym.h"

#ifdef OLD_DLSYM
__asm__(".symver dlsym, dlsym@" OLD_DLSYM_VERSION);
#endif

void in_every_module(void) {}

void* FIND(void* scope, const char* name) {  // NOLINT(readability-identifier-naming): a macro.
    return dlsym(scope, name);
}
