// Runs the kernel that -DKERNEL_... chooses, and prints its result and the context's real stack limit.
// With the argument "graph", its first launch is a captured one. With "idle", it waits for a line in between.
#include <alloca.h>
#include <dlfcn.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>

__device__ __noinline__ int from_frame(int n) {
    volatile int frame[200];
    for (int i = 0; i < 200; ++i) {
        frame[i] = i * n;
    }
    return frame[n];
}

#if defined(KERNEL_frame)
__device__ int compute(int n) {
    return from_frame(n);
}
#elif defined(KERNEL_printf)
__device__ int compute(int n) {
    return threadIdx.x + blockIdx.x == 0 ? printf("%d %.1f %s\n", n, n * 0.5, "text") : n;
}
#elif defined(KERNEL_malloc)
__device__ int compute(int n) {
    auto* const block = static_cast<volatile int*>(malloc(n * sizeof(int)));
    assert(block != nullptr);
    block[1] = n;
    n += block[1];
    free(const_cast<int*>(block));
    return n;
}
#elif defined(KERNEL_pointer)
__device__ __noinline__ int next(int n) {
    return n + 1;
}
__device__ int (*functions[])(int) = {from_frame, next};
__device__ int compute(int n) {
    return functions[threadIdx.x % 2](n);
}
#elif defined(KERNEL_recursion)
__device__ __noinline__ int compute(int n) {
    return n < 2 ? n : compute(n - 1) + compute(n - 2);
}
#elif defined(KERNEL_alloca)
__device__ int compute(int n) {
    auto* const block = static_cast<volatile int*>(alloca(n * sizeof(int)));
    for (int i = 0; i < n; ++i) {
        block[i] = i * i;
    }
    return block[threadIdx.x % n];
}
#elif defined(KERNEL_child)
__global__ void child(unsigned* sum, int n) {
    atomicAdd(sum, from_frame(n));
}
#elif defined(KERNEL_managed)
__managed__ int offset = 5;
__device__ int compute(int n) {
    return n + offset;
}
#endif

__global__ void kernel(unsigned* sum, int n) {
#ifdef KERNEL_child
    if (threadIdx.x == 0) {
        child<<<1, 64>>>(sum, n);
    }
#else
    atomicAdd(sum, compute(n));
#endif
}

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        std::printf("failed: %s\n", cudaGetErrorName(error));
        std::exit(1);
    }
}

/// By glibc's own dlsym, which no preload is in the way of.
size_t real_stack_limit() {
    const auto plain_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
    void* const get_limit = plain_dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuCtxGetLimit");
    size_t limit = 0;
    reinterpret_cast<int (*)(size_t*, int)>(get_limit)(&limit, cudaLimitStackSize);
    return limit;
}

int main(int argc, char** argv) {
    const std::string how = argc > 1 ? argv[1] : "";
    unsigned* sum = nullptr;
    cudaStream_t stream = nullptr;
    check(cudaMalloc(&sum, sizeof *sum));
    check(cudaStreamCreate(&stream));
    check(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
    if (how == "graph") {
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t executable = nullptr;
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        kernel<<<64, 128, 0, stream>>>(sum, 12);
        check(cudaStreamEndCapture(stream, &graph));
        check(cudaGraphInstantiate(&executable, graph, 0));
        check(cudaGraphLaunch(executable, stream));
    } else {
        kernel<<<64, 128, 0, stream>>>(sum, 12);
    }
    check(cudaDeviceSynchronize());
    if (how == "idle") {
        std::getchar();
    }
    unsigned result = 0;
    check(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDefault));
    std::printf("%u\n%zu\n", result, real_stack_limit());
}
