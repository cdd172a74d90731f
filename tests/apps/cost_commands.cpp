// What one launch costs the calling thread.
#include <algorithm>
#include <chrono>
#include <csignal>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

/// A launch with nothing of the client's around it.
class BareLaunch {
public:
    explicit BareLaunch(const Request& request)
        : launch_(request.cuda().cuLaunchKernel.unchecked),
          stream_(request.stream()),
          function_(request.use().kernels.at("spin")) {}

    void operator()() {
        if (launch_(function_, 1, 1, 1, 1, 1, 1, 0, stream_, arguments_.data(), nullptr) != CUDA_SUCCESS) {
            throw std::runtime_error("the launch failed");
        }
    }

private:
    decltype(&cuLaunchKernel) launch_;
    CUstream stream_;
    CUfunction function_;
    std::uint64_t zero_ = 0;
    std::array<void*, 3> arguments_{&zero_, &zero_, &zero_};
};

Json time_launches(const Request& request) {
    BareLaunch launch(request);
    const int count = request.get("count", 1);
    const auto start = std::chrono::steady_clock::now();
    for (int made = 0; made < count; ++made) {
        launch();
    }
    return {
        {"ns",
         std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count}};
}

#ifdef __x86_64__
std::atomic<int> steps{0};

/// With the trap flag, the processor raises SIGTRAP after each instruction. Virtual machines have no
/// counters.
[[gnu::naked, gnu::noinline]] void flip_trap_flag() {
    asm("pushfq\n xorq $0x100, (%rsp)\n popfq\n ret");
}

Json count_instructions(const Request& request) {
    BareLaunch launch(request);
    std::signal(SIGTRAP, [](int) { ++steps; });
    std::vector<int> counts;
    for (int left = request.get("count", 1); left > 0; --left) {
        steps = 0;
        flip_trap_flag();
        launch();
        flip_trap_flag();
        counts.push_back(steps);
    }
    return {{"instructions", *std::min_element(counts.begin(), counts.end())}};
}
#else
Json count_instructions(const Request& /*request*/) {
    return {{"instructions", nullptr}};
}
#endif

}  // namespace

Commands cost_commands() {
    return {{"time_launches", time_launches}, {"count_instructions", count_instructions}};
}

}  // namespace deft::apps
