// A simulated nvidia-smi, which answers just the two queries of a parking process.
#include <cstdio>
#include <string_view>

#include "tests/sim/machine.hpp"

namespace deft::sim {
namespace {

void print_gpu(const Part& gpu) {
    const Memory memory = memory_of(gpu);
    const std::string sizes =
        std::to_string(memory.total >> 20U) + ", " + std::to_string(memory.free() >> 20U);
    std::printf("%s, %d, %s\n", gpu.uuid().c_str(), gpu.gpu,
                has_quirk("no_memory") ? "[N/A], [N/A]" : sizes.c_str());
}

void print_processes(const Part& gpu) {
    for (const User& user : listed_users_of(gpu)) {
        std::printf("%s, %u, %lu\n", gpu.uuid().c_str(), user.pid, user.memory >> 20U);
    }
}

}  // namespace
}  // namespace deft::sim

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
    using namespace deft::sim;
    const std::string_view query = argc == 3 ? argv[1] : "";
    const bool gpus = query == "--query-gpu=uuid,index,memory.total,memory.free";
    if (has_quirk("no_driver") || (!gpus && query != "--query-compute-apps=gpu_uuid,pid,used_memory")) {
        std::puts("NVIDIA-SMI has failed.");
        return 9;
    }
    for (std::size_t gpu = 0; gpu < boards().size(); ++gpu) {
        (gpus ? print_gpu : print_processes)({static_cast<int>(gpu)});
    }
    return 0;
}
