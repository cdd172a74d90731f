// Someone else's preload. It wraps cuLaunchKernel and finds the next one in one of three common ways.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tests/loader/old_dlsym.h"

typedef __typeof__(cuLaunchKernel) Launch;

static int calls = 0;

#if defined(CHAIN_BY_NEXT)

static Launch* next_launch(void) {
    return (Launch*)dlsym(RTLD_NEXT, "cuLaunchKernel");
}

#elif defined(CHAIN_BY_HANDLE)

static Launch* next_launch(void) {
    return (Launch*)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
}

#else  // It hooks dlsym too, as GPU memory limiters do.

static void* libc_dlsym(void* scope, const char* name) {
    return ((__typeof__(dlsym)*)dlvsym(RTLD_NEXT, "dlsym", OLD_DLSYM_VERSION))(scope, name);
}

static Launch* next_launch(void) {
    return (Launch*)libc_dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
}

#endif

static CUresult counting_launch(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                unsigned bz, unsigned shared, CUstream stream, void** parameters,
                                void** extra) {
    ++calls;
    return next_launch()(f, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

Launch cuLaunchKernel __attribute__((alias("counting_launch")));

#ifdef CHAIN_BY_DLSYM
void* dlsym(void* scope, const char* name) {
    const int wanted = scope != RTLD_NEXT && strcmp(name, "cuLaunchKernel") == 0;
    return wanted ? (void*)counting_launch : libc_dlsym(scope, name);
}
#endif

__attribute__((destructor)) static void report(void) {
    printf("interposer saw %d\n", calls);
}
