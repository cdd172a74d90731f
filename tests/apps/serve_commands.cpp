// Streams of requests, as a model server has, and of training steps.
#include <chrono>
#include <random>
#include <thread>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

using Clock = std::chrono::steady_clock;

void work_on_host(const Request& request) {
    for (const auto end = Clock::now() + std::chrono::microseconds(request.get("host_us", 0));
         Clock::now() < end;) {
        // A sleep would overshoot, and so would a yield on a busy machine.
    }
}

void serve_one(const Request& request) {
    Gpu& gpu = request.gpu();
    const auto kernels = request.get("kernels", std::vector<std::uint64_t>{});
    const std::size_t sync_every = request.get("sync_every", kernels.size());
    for (std::size_t count = 1; count <= kernels.size(); ++count) {
        work_on_host(request);
        launch_kernel(request, "spin", {kernels[count - 1], gpu.objects.page, ++gpu.tokens});
        if (count % sync_every == 0 && count < kernels.size()) {
            synchronize(request);
        }
    }
    synchronize(request);
}

Json serve(const Request& request) {
    const int requests = request.get("requests", 0);
    const std::chrono::microseconds period(request.get("period_us", 0));
    std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): every run is to be the same.
    std::exponential_distribution<double> periods;
    auto next = Clock::now();
    for (int served = 0; requests == 0 ? !request.gpu().stop_serving.exchange(false) : served < requests;
         ++served) {
        std::this_thread::sleep_until(next);
        serve_one(request);
        // Like a camera, it drops the frames that it was too late for.
        do {
            next += std::chrono::duration_cast<Clock::duration>(
                period * (request.get("random", false) ? periods(engine) : 1));
        } while (period.count() != 0 && next < Clock::now());
    }
    return {};
}

Json time_requests(const Request& request) {
    std::vector<double> starts;
    std::vector<double> latencies;
    for (const std::int64_t pause_us : request.get("pauses_us", std::vector<std::int64_t>{})) {
        std::this_thread::sleep_for(std::chrono::microseconds(pause_us));
        const auto start = Clock::now();
        serve_one(request);
        latencies.push_back(std::chrono::duration<double>(Clock::now() - start).count());
        starts.push_back(std::chrono::duration<double>(start.time_since_epoch()).count());
    }
    return {{"seconds", latencies}, {"starts", starts}};
}

/// A training loop, in which each argument plants one reason for an idle GPU.
Json train(const Request& request) {
    const Objects& objects = request.use();
    const Driver& cuda = request.cuda();
    CUstream stream = request.stream();
    const auto kernels = request.get("kernels", std::vector<std::uint64_t>{});
    const bool allocates = request.get("allocate", false);
    const bool reads = request.get("read", false);
    const std::vector<std::uint8_t> batch(request.get("pageable_bytes", std::size_t{0}), 1);
    CUdeviceptr input = 0;
    cuda.cuMemAlloc_v2(&input, batch.size() + 1);
    for (int step = request.get("steps", 1); step > 0; --step) {
        work_on_host(request);
        if (!batch.empty()) {
            cuda.cuMemcpyHtoDAsync_v2(input, batch.data(), batch.size(), stream);
        }
        if (CUdeviceptr scratch = 0; allocates) {
            cuda.cuMemAlloc_v2(&scratch, buffer_size);
            cuda.cuMemFree_v2(scratch);
        }
        for (const std::uint64_t duration_us : kernels) {
            launch_kernel(request, "spin", {duration_us, objects.page, ++request.gpu().tokens});
        }
        if (float loss = 0; reads) {
            cuda.cuMemcpyDtoHAsync_v2(&loss, objects.first_buffer, sizeof loss, stream);
            cuda.cuStreamSynchronize(stream);
        }
    }
    cuda.cuStreamSynchronize(stream);
    cuda.cuMemFree_v2(input);
    return {};
}

Json stop(const Request& request) {
    request.gpu().stop_serving = true;
    return {};
}

}  // namespace

Commands serve_commands() {
    return {{"serve", serve}, {"stop", stop}, {"time_requests", time_requests}, {"train", train}};
}

}  // namespace deft::apps
