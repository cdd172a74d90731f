// Launches kernels through the runtime in several ways, says how many ran, and stays until its input ends.
#include <cuda_runtime.h>

#include <cstdio>
#include <thread>

namespace {

constexpr int rounds = 10;

__global__ void increment(int* counter) {
    atomicAdd(counter, 1);
}

void launch_both_ways(int* counter, cudaStream_t stream) {
    void* arguments[] = {&counter};
    for (int round = 0; round < rounds; ++round) {
        increment<<<1, 1, 0, stream>>>(counter);
        cudaLaunchKernel(reinterpret_cast<const void*>(increment), 1, 1, arguments, 0, stream);
    }
    cudaStreamSynchronize(stream);
}

}  // namespace

int main() {
    int* counter = nullptr;
    cudaStream_t side_stream = nullptr;
    cudaMalloc(&counter, sizeof(int));
    cudaMemset(counter, 0, sizeof(int));
    cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking);
    cudaDeviceSynchronize();

    launch_both_ways(counter, nullptr);
    launch_both_ways(counter, side_stream);
    std::thread(launch_both_ways, counter, nullptr).join();

    int ran = 0;
    cudaMemcpy(&ran, counter, sizeof(int), cudaMemcpyDeviceToHost);
    if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    std::printf("@reply {\"ran\": %d}\n", ran);
    std::fflush(stdout);
    while (std::getchar() != EOF) {
    }
    return 0;
}
