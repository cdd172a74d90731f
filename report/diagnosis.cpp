#include "report/diagnosis.hpp"

#include <algorithm>

namespace deft::report {
namespace {

constexpr double busy_enough = 0.8;

std::vector<std::string_view> advice_for(Part cause) {
    switch (cause) {
        case Part::cpu:
            return {"Use more loader workers, and prefetch the next batch while the GPU runs.",
                    "Move decoding and preprocessing to the GPU, or cache their results.",
                    "If it waits for requests, let a job of lower priority use the GPU meanwhile."};
        case Part::syncs:
            return {"Keep values on the GPU: take .item(), .cpu() and tests on tensors out of the loop.",
                    "Read results every so many steps, or one step late with a non-blocking copy."};
        case Part::copies:
            return {"Copy on a second stream, so that the copies overlap the kernels.",
                    "Copy less: keep data on the GPU, or send it in a narrower type."};
        case Part::pageable_copies:
            return {"Use pinned memory (pin_memory=True, cudaMallocHost) and non-blocking copies."};
        case Part::allocation:
            return {"Allocate once and reuse the buffers, or use a caching allocator or cudaMallocAsync.",
                    "Take torch.cuda.empty_cache() out of the loop."};
        case Part::launches:
            return {"Use larger batches, so that each launch carries more work.",
                    "Replay the step as a CUDA graph, or fuse its kernels (torch.compile)."};
        case Part::held:
            return {"A more urgent process had the GPU: see deft status.",
                    "Raise DEFT_PRIORITY or DEFT_MIN_SHARE, or use another GPU (DEFT_GPU=auto)."};
        default:
            return {
                "Its work was queued but did not run, as when another process has the GPU: see deft top."};
    }
}

/// cuBLAS and cuDNN put the input types into their kernels' names.
bool multiplies_in_single_precision(const KernelUse& kernel) {
    return std::ranges::any_of(std::array{"sgemm", "scudnn", "_f32f32_", "tf32"},
                               [&](const char* mark) { return kernel.name.find(mark) != std::string::npos; });
}

bool would_gain_from_mixed_precision(const std::vector<KernelUse>& kernels) {
    double single = 0;
    double all = 0;
    for (const KernelUse& kernel : kernels) {
        single += multiplies_in_single_precision(kernel) ? kernel.seconds : 0;
        all += kernel.seconds;
    }
    return single > all / 4;
}

std::vector<SlowLaunches> find_slow_launches(const std::vector<GpuUse>& gpus) {
    constexpr double factor = 3;
    constexpr double noticeable = 20e-6;
    std::vector<SlowLaunches> slow;
    for (std::size_t index = 0; index < gpus.size(); ++index) {
        std::vector<double> others;
        for (const GpuUse& other : gpus) {
            if (other.launch_seconds && other.uuid != gpus[index].uuid) {
                others.push_back(*other.launch_seconds);
            }
        }
        std::ranges::sort(others);
        const double own = gpus[index].launch_seconds.value_or(0);
        const double usual = others.empty() ? own : others[others.size() / 2];
        if (own > std::max(usual * factor, usual + noticeable)) {
            slow.push_back({index, own, usual});
        }
    }
    return slow;
}

}  // namespace

Diagnosis diagnose(const Breakdown& breakdown) {
    Diagnosis diagnosis;
    ByPart<double> seconds = breakdown.mean_seconds();
    if (seconds[Part::busy] < busy_enough * working_seconds(seconds)) {
        seconds[Part::busy] = seconds[Part::start_up] = 0;
        const auto cause =
            static_cast<Part>(std::ranges::max_element(seconds.values) - seconds.values.begin());
        diagnosis = {cause, advice_for(cause), {}};
    }
    diagnosis.slow_launches = find_slow_launches(breakdown.gpus);
    if (!diagnosis.slow_launches.empty()) {
        diagnosis.advice.insert(diagnosis.advice.begin(),
                                "Check the slow GPU's PCIe link and NUMA node (nvidia-smi topo -m).");
    }
    if (!diagnosis.cause && would_gain_from_mixed_precision(breakdown.kernels)) {
        diagnosis.advice.emplace_back("Try mixed precision: much of the time goes to fp32 matrix products.");
    }
    return diagnosis;
}

}  // namespace deft::report
