// A library that starts CUDA in its constructor, and so with the dynamic loader's lock held.
#include <cuda.h>

#include <cstdio>

namespace {

[[gnu::constructor]] void start_cuda() {
    std::fputs("in the constructor\n", stderr);
    cuInit(0);
}

}  // namespace
