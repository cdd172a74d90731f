// Performs the loader calls that its arguments describe, and prints a line for each that has a result.
//
//   load LIBRARY            dlopen with RTLD_GLOBAL
//   lazy LIBRARY            dlopen with RTLD_LAZY and RTLD_LOCAL
//   unload                  dlclose of the last of those, whose addresses are then kept from reuse
//   find CALLER SCOPE NAME  dlsym from that module; prints the file that holds the result, or "null".
//                           SCOPE is default, next, program (the handle of dlopen(NULL)) or a library
//   error                   prints dlerror(), or "none"
//   fail                    a dlopen that fails, which leaves an error pending
//   launch                  calls the last result as cuLaunchKernel and prints what it returns
//   call                    the same for a function that takes one pointer
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef void* Find(void* scope, const char* name);
Find find_from_program, find_from_first, find_from_second, find_from_old;

static int is(const char* word, const char* expected) {
    return strcmp(word, expected) == 0;
}

static void* open_library(const char* name, int flags) {
    void* handle = dlopen(name, RTLD_NOW | flags);
    if (handle == NULL) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return handle;
}

static void unload(void* library) {
    Dl_info info;
    if (dladdr(dlsym(library, "cuLaunchKern"), &info) == 0 || dlclose(library) != 0 ||
        mmap(info.dli_fbase, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) {
        exit(1);
    }
}

static Find* caller_named(const char* name) {
    if (is(name, "plugin")) {
        return (Find*)dlsym(open_library("libloader_plugin.so", RTLD_LOCAL), "find_from_plugin");
    }
    if (is(name, "cuda_plugin")) {
        return (Find*)dlsym(open_library("libloader_cuda_plugin.so", RTLD_LOCAL), "find_from_cuda_plugin");
    }
    if (is(name, "program")) {
        return find_from_program;
    }
    if (is(name, "first")) {
        return find_from_first;
    }
    return is(name, "old") ? find_from_old : find_from_second;
}

static void* scope_named(const char* name) {
    if (is(name, "default")) {
        return RTLD_DEFAULT;
    }
    return is(name, "next") ? RTLD_NEXT : open_library(is(name, "program") ? NULL : name, RTLD_LOCAL);
}

static const char* file_of(const void* address) {
    Dl_info info;
    if (address == NULL) {
        return "null";
    }
    return dladdr(address, &info) != 0 ? basename(info.dli_fname) : "unknown";
}

int main(int argc, char** argv) {
    void* loaded = NULL;
    void* found = NULL;
    for (int i = 1; i < argc; ++i) {
        if (is(argv[i], "load") && i + 1 < argc) {
            loaded = open_library(argv[++i], RTLD_GLOBAL);
        } else if (is(argv[i], "lazy") && i + 1 < argc) {
            dlopen(argv[++i], RTLD_LAZY);
        } else if (is(argv[i], "call") && found != NULL) {
            printf("%d\n", ((int (*)(void*))found)(NULL));
        } else if (is(argv[i], "unload") && loaded != NULL) {
            unload(loaded);
        } else if (is(argv[i], "find") && i + 3 < argc) {
            Find* find = caller_named(argv[i + 1]);
            found = find(scope_named(argv[i + 2]), argv[i + 3]);
            puts(file_of(found));
            i += 3;
        } else if (is(argv[i], "error")) {
            const char* error = dlerror();
            puts(error != NULL ? error : "none");
        } else if (is(argv[i], "fail")) {
            dlopen("libloader_absent.so", RTLD_NOW);
        } else if (is(argv[i], "launch") && found != NULL) {
            printf("%d\n", ((__typeof__(cuLaunchKernel)*)found)(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        } else {
            fprintf(stderr, "cannot perform \"%s\"\n", argv[i]);
            return 2;
        }
    }
    return 0;
}
