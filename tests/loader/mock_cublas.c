// One function that Deft hooks, which tells the copies of this library apart by its result.
#include <dlfcn.h>

int cublasDestroy_v2(void* handle) {  // NOLINT(readability-identifier-naming)
    (void)handle;
    return RELEASE;
}

int mock_cublas_is_ready;

// As the real one does, it looks for the driver before the libraries that link it are initialised.
__attribute__((constructor)) static void start(void) {
    dlopen("libloader_absent.so", RTLD_NOW);
    mock_cublas_is_ready = dlsym(RTLD_DEFAULT, "puts") != 0;
}
