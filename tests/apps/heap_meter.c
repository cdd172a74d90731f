// A preload that watches the heap of Deft's library alone: it counts the bytes that the library holds, and
// can make its allocations fail. The simulated driver frees nothing, so the process's size would show no
// leak.
#define _GNU_SOURCE  // NOLINT(*-reserved-identifier)
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming): these are glibc's names.
void* __libc_malloc(size_t size);
void __libc_free(void* block);
// NOLINTEND(*-reserved-identifier, *-identifier-naming)

static uintptr_t code_start;
static uintptr_t code_size;
static atomic_long bytes_held;
int heap_meter_exits;  // If set, an allocation that would fail calls exit(), as a signal handler might there.
static _Thread_local __attribute__((tls_model("initial-exec"))) long allocations_left = -1;

static int note_code(struct dl_phdr_info* object, size_t size, void* unused) {
    (void)size;
    (void)unused;
    for (int i = 0; strstr(object->dlpi_name, "/libdeft") != NULL && i < object->dlpi_phnum; ++i) {
        if (object->dlpi_phdr[i].p_type == PT_LOAD && (object->dlpi_phdr[i].p_flags & PF_X) != 0) {
            code_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            code_size = object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void find_library(void) {
    dl_iterate_phdr(note_code, NULL);
}

// The last word of a block of Deft's holds the complement of the block's address.
static uintptr_t* last_word(void* block) {
    return (uintptr_t*)((char*)block + malloc_usable_size(block)) - 1;
}

void* malloc(size_t size) {
    if ((uintptr_t)__builtin_return_address(0) - code_start >= code_size) {
        return __libc_malloc(size);
    }
    if (allocations_left == 0 && heap_meter_exits) {
        allocations_left = -1;
        exit(0);
    }
    void* const block = allocations_left != 0 ? __libc_malloc(size + sizeof(uintptr_t)) : NULL;
    if (block != NULL) {
        allocations_left -= allocations_left > 0;
        *last_word(block) = ~(uintptr_t)block;
        bytes_held += (long)malloc_usable_size(block);
    }
    return block;
}

void free(void* block) {
    if (block != NULL && *last_word(block) == ~(uintptr_t)block) {
        *last_word(block) = 0;
        bytes_held -= (long)malloc_usable_size(block);
    }
    __libc_free(block);
}

// On the calling thread, all allocations fail after `allowed` more. A negative number lifts that.
long heap_meter(long allowed) {
    allocations_left = allowed;
    return bytes_held;
}
