// Calls a function that has no hook twice by import and twice through dlsym, and prints what it returns and
// which file the looked-up one is in. The mock driver prints the arguments.
#include "tests/loader/wide_call.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    __typeof__(cuTexRefSetMipmapLevelClamp)* routes[] = {
        cuTexRefSetMipmapLevelClamp, dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuTexRefSetMipmapLevelClamp")};
    for (int i = 0; i < 4; ++i) {
        printf("%d\n", routes[i / 2](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, -16, 0.5F, -2.25F));
    }
    Dl_info info;
    puts(dladdr((void*)routes[1], &info) != 0 ? basename(info.dli_fname) : "unknown");
    return 0;
}
