// What the native cases share: a kernel that counts its own runs, and the commands that worker.py describes.
#pragma once

#include <cuda_runtime.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <vector>

#define CHECK(call) require((call), #call)

constexpr unsigned blocks = 8;
constexpr unsigned threads = 32;
constexpr unsigned word_count = blocks * threads;

using Words = std::vector<unsigned>;
using Step = Words (*)();

inline void fail(const std::string& message) {
    std::fprintf(stderr, "%s\n", message.c_str());
    std::exit(1);
}

inline void require(cudaError_t error, const char* call) {
    if (error != cudaSuccess) {
        fail(std::string(call) + ": " + cudaGetErrorString(error));
    }
}

__device__ unsigned runs_on_device;
inline unsigned kernels_run = 0;

__device__ inline std::uint64_t nanoseconds_now() {
    std::uint64_t now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/// Counts the kernel, and makes it last long enough for preemption points to come between a few of them.
__device__ inline void count_and_linger(unsigned microseconds) {
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        atomicAdd(&runs_on_device, 1);
    }
    for (const std::uint64_t end = nanoseconds_now() + microseconds * 1000ULL; nanoseconds_now() < end;) {
    }
}

/// The words depend on every token, and on their order.
__global__ void mix(unsigned* words, unsigned token, unsigned microseconds) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned mixed = words[index] * 31 + token + index;
    count_and_linger(microseconds);
    words[index] = mixed;
}

inline void launch_mixes(unsigned* words, unsigned count, cudaStream_t stream, unsigned microseconds = 50) {
    for (unsigned token = 1; token <= count; ++token) {
        mix<<<blocks, threads, 0, stream>>>(words, token, microseconds);
    }
    CHECK(cudaGetLastError());
}

inline void clear(unsigned* words) {
    CHECK(cudaMemset(words, 0, word_count * sizeof(unsigned)));
    CHECK(cudaDeviceSynchronize());
}

inline unsigned* allocate_words() {
    unsigned* words = nullptr;
    CHECK(cudaMalloc(&words, word_count * sizeof(unsigned)));
    clear(words);
    return words;
}

/// Waits for all work, adds the device's count to `kernels_run`, and fetches the words.
inline Words collect(const unsigned* words) {
    Words result(word_count);
    unsigned runs = 0;
    const unsigned zero = 0;
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(result.data(), words, word_count * sizeof(unsigned), cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpyFromSymbol(&runs, runs_on_device, sizeof runs));
    CHECK(cudaMemcpyToSymbol(runs_on_device, &zero, sizeof zero));
    CHECK(cudaDeviceSynchronize());
    kernels_run += runs;
    return result;
}

inline std::string digest(const Words& words) {
    if (std::set<unsigned>(words.begin(), words.end()).size() < 2) {
        fail("the result is constant");
    }
    std::uint64_t hash = 14695981039346656037ULL;  // FNV-1a, by words.
    for (const unsigned word : words) {
        hash = (hash ^ word) * 1099511628211ULL;
    }
    return std::to_string(hash);
}

/// Runs the step at least once, and gives the fields of the answer.
inline std::string repeat(Step step, std::chrono::milliseconds duration) {
    const auto end = std::chrono::steady_clock::now() + duration;
    std::set<std::string> digests;
    kernels_run = 0;
    do {
        digests.insert(digest(step()));
    } while (std::chrono::steady_clock::now() < end);
    std::string list;
    for (const std::string& each : digests) {
        list += (list.empty() ? "\"" : ", \"") + each + "\"";
    }
    return "\"digests\": [" + list + "], \"graphs\": 0, \"kernels\": " + std::to_string(kernels_run);
}

inline void answer(const std::string& fields) {
    std::cout << "@reply {" << fields << "}" << std::endl;
}

/// Obeys commands until the input ends.
inline void obey(const std::map<std::string, Step>& cases) {
    answer("\"pid\": " + std::to_string(getpid()));
    Step step = nullptr;
    for (std::string line; std::getline(std::cin, line);) {
        const auto has = [&line](const std::string& key, const std::string& value) {
            return line.find("\"" + key + "\": \"" + value + "\"") != std::string::npos;
        };
        for (const auto& [name, body] : cases) {
            step = has("body", name) ? body : step;
        }
        if (has("command", "finish")) {
            step = nullptr;
            answer("");
        } else if (step == nullptr) {
            fail("no such case: " + line);
        } else {
            answer(repeat(step, std::chrono::milliseconds(has("command", "measure") ? 250 : 0)));
        }
    }
}
