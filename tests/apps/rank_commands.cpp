// The ranks of a job, which wait for each other on the GPU.
#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

Json run_rank(const Request& request) {
    constexpr std::uint64_t steps_ahead = 8;
    Gpu& gpu = request.gpu();
    const CUdeviceptr arrivals = request.get("arrivals", gpu.objects.page + offsetof(Page, word));
    for (std::uint64_t step = 1; step <= request.get("steps", UINT64_MAX); ++step) {
        for (const std::uint64_t duration_us : request.get("kernels", std::vector<std::uint64_t>{})) {
            launch_kernel(request, "spin", {duration_us, gpu.objects.page, ++gpu.tokens});
        }
        launch_kernel(request, request.text("collective", "meet"),
                      {arrivals, step * request.get("ranks", 2U)});
        if (step % steps_ahead == 0) {
            synchronize(request);
        }
    }
    return synchronize(request);
}

}  // namespace

Commands rank_commands() {
    return {{"run_rank", run_rank}};
}

}  // namespace deft::apps
