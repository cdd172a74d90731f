#pragma once

// The version of dlsym that programs built before glibc 2.34 are bound to.
#if defined(__aarch64__)
#define OLD_DLSYM_VERSION "GLIBC_2.17"
#else
#define OLD_DLSYM_VERSION "GLIBC_2.2.5"
#endif
