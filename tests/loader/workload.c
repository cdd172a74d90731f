// A library that uses the simulated driver. LAUNCH_ROUTE says how it finds cuLaunchKernel.
//
// The loader starts a program's own libraries before a preload and ends them after it. So with
// LAUNCH_EARLY or LAUNCH_LATE set, hooks are called before Deft's constructors or after its destructors.
#include "tests/loader/workload.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)

enum { launch_count = 5 };

static void check(CUresult result, const char* call) {
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s returned %d\n", call, result);
        _Exit(1);
    }
}

static void* find_launch(void) {
    const char* route = getenv("LAUNCH_ROUTE");
    void* function = (void*)cuLaunchKernel;
    if (route != NULL && strcmp(route, "dlsym") == 0) {
        function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    } else if (route != NULL && strcmp(route, "proc_address") == 0) {
        CHECK(cuGetProcAddress("cuLaunchKernel", &function, 12000, CU_GET_PROC_ADDRESS_DEFAULT, NULL));
    }
    return function;
}

void run_workload(const char* phase) {
    CUcontext context = NULL;
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    CUdeviceptr progress = 0;
    uint64_t count_and_checksum[2] = {0, 0};
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ".entry spin("));
    CHECK(cuModuleGetFunction(&kernel, module, "spin"));
    CHECK(cuMemAlloc(&progress, sizeof count_and_checksum));
    CHECK(cuMemcpyHtoD(progress, count_and_checksum, sizeof count_and_checksum));

    __typeof__(cuLaunchKernel)* launch = find_launch();
    uint64_t microseconds = 10;
    uint64_t token = 1;
    void* parameters[] = {&microseconds, &progress, &token};
    for (int i = 0; i < launch_count; ++i) {
        CHECK(launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
    }
    CHECK(cuMemcpyDtoH(count_and_checksum, progress, sizeof count_and_checksum));
    printf("%s ran %d\n", phase, (int)count_and_checksum[0]);
    fflush(stdout);
}

__attribute__((constructor)) static void launch_early(void) {
    if (getenv("LAUNCH_EARLY") != NULL) {
        run_workload("constructor");
    }
}

__attribute__((destructor)) static void launch_late(void) {
    if (getenv("LAUNCH_LATE") != NULL) {
        run_workload("destructor");
    }
}
