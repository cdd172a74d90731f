// A driver with one real entry point, names that resemble it, and the habit of calling dlsym itself.
#include <dlfcn.h>
#include <stdlib.h>

enum { mock_launch_result = 719 };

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
    return mock_launch_result;
}

void cuLaunchKern(void) {}
void cuLaunchKernel_private(void) {}
void cuLaunchKernelExtra(void) {}
