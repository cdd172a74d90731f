// openat2 came with Linux 5.6, and the packages are built with the headers of 4.18. On a kernel without it,
// the call fails.
#pragma once

#include <sys/syscall.h>

#if __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#else
#include <cstdint>

struct open_how {
    std::uint64_t flags;
    std::uint64_t mode;
    std::uint64_t resolve;
};

#define RESOLVE_NO_MAGICLINKS 0x02
#define RESOLVE_IN_ROOT 0x10
#endif

#ifndef SYS_openat2
#define SYS_openat2 437  // On x86-64 and aarch64 alike.
#endif
