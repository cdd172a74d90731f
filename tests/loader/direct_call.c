// A program with weak references to CUDA. With an argument it calls one without testing for it.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>

#pragma weak cuLaunchKernel
#pragma weak cuCtxSynchronize

int main(int argc, char** argv) {
    (void)argv;
    if (argc == 1) {
        puts(cuLaunchKernel == NULL ? "absent" : "present");
        return 0;
    }
    printf("%d\n", cuCtxSynchronize());
    const char* error = dlerror();
    puts(error != NULL ? error : "none");
    return 0;
}
