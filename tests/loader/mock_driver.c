// A driver with two entry points, names that resemble one, and the habit of calling dlsym itself.
#include "tests/loader/mock_driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/loader/wide_call.h"

enum { mock_launch_result = 719 };

void (*mock_during_launch)(void);

static void look_up_own_symbol(void) {
    if (dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "cuLaunchKernel") == NULL) {
        abort();
    }
}

// Runs inside dlopen, with the loader's lock held.
__attribute__((constructor)) static void on_load(void) {
    if (getenv("MOCK_REENTERS") != NULL) {
        look_up_own_symbol();
    }
}

int cuLaunchKernel(void) {
    on_load();
    if (mock_during_launch != NULL) {
        mock_during_launch();
    }
    return mock_launch_result;
}

int cuTexRefSetMipmapLevelClamp(long w1, long w2, long w3, long w4, long w5, long w6, long w7, long w8,
                                long w9, long w10, long w11, long w12, long w13, long w14, long w15, long w16,
                                float f1, float f2) {
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %g %g\n", w1, w2, w3, w4, w5, w6,
           w7, w8, w9, w10, w11, w12, w13, w14, w15, w16, f1, f2);
    return mock_launch_result;
}

void cuLaunchKern(void) {}
void cuLaunchKernel_private(void) {}
void cuLaunchKernelExtra(void) {}
