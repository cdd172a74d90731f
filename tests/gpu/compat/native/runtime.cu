// Cases that use the CUDA runtime in one process.
#include <cooperative_groups.h>

#include <thread>

#include "protocol.cuh"

namespace {

constexpr unsigned rounds = 10;

/// Allocated once for each context, since freeing memory waits for the whole device.
struct Resources {
    unsigned* words = nullptr;
    unsigned* pinned = nullptr;
    cudaStream_t side_stream = nullptr;
} resources;

void begin_step() {
    if (resources.words == nullptr) {
        resources.words = allocate_words();
        CHECK(cudaMallocHost(&resources.pinned, word_count * sizeof(unsigned)));
        CHECK(cudaStreamCreateWithFlags(&resources.side_stream, cudaStreamNonBlocking));
    }
    clear(resources.words);
}

void launch_both_ways(cudaStream_t stream) {
    launch_mixes(resources.words, rounds, stream);
    unsigned microseconds = 50;
    for (unsigned token = 0; token < rounds; ++token) {
        void* arguments[] = {&resources.words, &token, &microseconds};
        CHECK(cudaLaunchKernel(reinterpret_cast<const void*>(mix), blocks, threads, arguments, 0, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
}

Words launches() {
    begin_step();
    launch_both_ways(nullptr);
    launch_both_ways(resources.side_stream);
    std::thread(launch_both_ways, nullptr).join();
    return collect(resources.words);
}

/// Each block takes its neighbour's words, which is right only if all of them meet at the barrier.
__global__ void rotate(unsigned* words) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned taken = words[(index + threads) % word_count];
    cooperative_groups::this_grid().sync();
    count_and_linger(50);
    words[index] = taken * 31 + index;
}

Words cooperative() {
    begin_step();
    void* arguments[] = {&resources.words};
    for (unsigned round = 0; round < rounds; ++round) {
        launch_mixes(resources.words, 1, resources.side_stream);
        CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(rotate), blocks, threads, arguments,
                                          0, resources.side_stream));
    }
    return collect(resources.words);
}

void mix_on_host(void* words) {
    for (unsigned index = 0; index < word_count; ++index) {
        unsigned& word = static_cast<unsigned*>(words)[index];
        word = word * 17 + 1;
    }
}

void mix_in_callback(cudaStream_t, cudaError_t, void* words) {
    mix_on_host(words);
}

/// The words go to the host and back, so a callback that ran out of order changes them.
Words callbacks() {
    begin_step();
    const auto [words, pinned, stream] = resources;
    constexpr std::size_t bytes = word_count * sizeof(unsigned);
    for (unsigned round = 0; round < 4; ++round) {
        launch_mixes(words, rounds, stream);
        CHECK(cudaMemcpyAsync(pinned, words, bytes, cudaMemcpyDeviceToHost, stream));
        CHECK(round % 2 == 0 ? cudaLaunchHostFunc(stream, mix_on_host, pinned)
                             : cudaStreamAddCallback(stream, mix_in_callback, pinned, 0));
        CHECK(cudaMemcpyAsync(words, pinned, bytes, cudaMemcpyHostToDevice, stream));
    }
    return collect(words);
}

Words reset() {
    Words result = launches();
    CHECK(cudaDeviceReset());
    resources = {};
    const Words after = launches();
    result.insert(result.end(), after.begin(), after.end());
    return result;
}

}  // namespace

int main() {
    obey({{"launches", launches}, {"cooperative", cooperative}, {"callbacks", callbacks}, {"reset", reset}});
    return 0;
}
