// A library that links a cuBLAS.
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

int cublasDestroy_v2(void* handle);  // NOLINT(readability-identifier-naming)
extern int mock_cublas_is_ready;

int use_cublas(void* handle) {
    return cublasDestroy_v2(handle);
}

// How many of this library's imports lead into Deft.
int count_hooks(void* unused) {
    (void)unused;
    Dl_info info;
    void* self = NULL;
    dladdr1((void*)count_hooks, &info, &self, RTLD_DL_LINKMAP);
    void** slots = NULL;
    size_t count = 0;
    for (const ElfW(Dyn)* entry = ((struct link_map*)self)->l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == DT_PLTGOT) {
            slots = (void**)entry->d_un.d_ptr + 3;  // The first three are the loader's.
        } else if (entry->d_tag == DT_PLTRELSZ) {
            count = entry->d_un.d_val / sizeof(ElfW(Rela));
        }
    }
    int hooks = 0;
    for (size_t i = 0; slots != NULL && i < count; ++i) {
        hooks += dladdr(slots[i], &info) != 0 && strstr(basename(info.dli_fname), "libdeft") != NULL;
    }
    return hooks;
}

__attribute__((constructor)) static void start(void) {
    if (!mock_cublas_is_ready) {
        abort();
    }
}
