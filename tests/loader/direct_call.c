// Calls a hook in a process that has no driver, as a program with weak references to CUDA might.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>

#pragma weak cuLaunchKernel

int main(void) {
    if (cuLaunchKernel == NULL) {
        puts("absent");
        return 0;
    }
    printf("%d\n", cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    const char* error = dlerror();
    puts(error != NULL ? error : "none");
    return 0;
}
