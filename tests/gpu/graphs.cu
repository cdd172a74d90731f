// Updates an executable graph through the runtime in every way, and says which updates did not take effect.
#include <cuda_runtime.h>

#include <cstdio>
#include <string>

namespace {

__global__ void add(const unsigned* input, unsigned addend, unsigned* output) {
    *output = *input + addend;
}

struct Results {
    unsigned sum = 0;
    unsigned note = 0;
};
Results* results = nullptr;

void take_note(void* value) {
    results->note = *static_cast<unsigned*>(value);
}

/// A fill of the first word, a copy of it to the third, a kernel, an event, its wait and a host function.
struct Chain {
    Chain(unsigned* words, unsigned value, cudaEvent_t event) : input(words + 2), addend(value), note(value) {
        cudaGraphCreate(&graph, 0);
        fill = {words, 0, value, sizeof(unsigned), 1, 1};
        cudaGraphAddMemsetNode(&fill_node, graph, nullptr, 0, &fill);
        cudaGraphAddMemcpyNode1D(&copy_node, graph, &fill_node, 1, input, words, sizeof(unsigned),
                                 cudaMemcpyDefault);
        kernel = {reinterpret_cast<void*>(add), 1, 1, 0, arguments, nullptr};
        cudaGraphAddKernelNode(&kernel_node, graph, &copy_node, 1, &kernel);
        cudaGraphAddEventRecordNode(&record_node, graph, &kernel_node, 1, event);
        cudaGraphAddEventWaitNode(&wait_node, graph, &record_node, 1, event);
        cudaGraphAddHostNode(&host_node, graph, &wait_node, 1, &host);
    }

    unsigned* input;
    unsigned addend;
    unsigned note;
    unsigned* output = &results->sum;
    void* arguments[3] = {&input, &addend, &output};
    cudaMemsetParams fill{};
    cudaKernelNodeParams kernel{};
    cudaHostNodeParams host{take_note, &note};
    cudaGraph_t graph{};
    cudaGraphNode_t fill_node{}, copy_node{}, kernel_node{}, record_node{}, wait_node{}, host_node{};
};

}  // namespace

int main() {
    unsigned* words = nullptr;
    const unsigned second_word = 1000;
    cudaEvent_t events[2]{};
    cudaMalloc(&words, 3 * sizeof(unsigned));
    cudaMemcpy(words + 1, &second_word, sizeof(unsigned), cudaMemcpyHostToDevice);
    cudaMallocHost(&results, sizeof(Results));
    cudaEventCreate(&events[0]);
    cudaEventCreate(&events[1]);

    Chain chain(words, 1, events[0]);
    cudaGraphExec_t executable{};
    cudaGraphInstantiate(&executable, chain.graph);
    // A first launch behind unfinished work, such as that copy, would get no gates.
    cudaDeviceSynchronize();
    std::string wrong;
    const auto expect = [&](const char* step, unsigned sum, unsigned note) {
        *results = {};
        cudaGraphLaunch(executable, nullptr);
        cudaDeviceSynchronize();
        if (results->sum != sum || results->note != note || cudaGetLastError() != cudaSuccess) {
            wrong += std::string(step) + " ";
        }
    };
    expect("first", 2, 1);

    chain.addend = 10;
    cudaGraphExecKernelNodeSetParams(executable, chain.kernel_node, &chain.kernel);
    expect("kernel", 11, 1);

    chain.fill.value = 100;
    cudaGraphExecMemsetNodeSetParams(executable, chain.fill_node, &chain.fill);
    expect("fill", 110, 1);

    cudaGraphExecMemcpyNodeSetParams1D(executable, chain.copy_node, chain.input, words + 1, sizeof(unsigned),
                                       cudaMemcpyDefault);
    expect("copy", 1010, 1);

    unsigned other_note = 7;
    chain.host.userData = &other_note;
    cudaGraphExecHostNodeSetParams(executable, chain.host_node, &chain.host);
    expect("host", 1010, 7);

    cudaGraphExecEventRecordNodeSetEvent(executable, chain.record_node, events[1]);
    cudaGraphExecEventWaitNodeSetEvent(executable, chain.wait_node, events[1]);
    expect("events", 1010, 7);
    float ms = 0;
    if (cudaEventElapsedTime(&ms, events[0], events[1]) != cudaSuccess || ms <= 0) {
        wrong += "record ";
    }

    chain.addend = 20;
    cudaGraphNodeParams any{cudaGraphNodeTypeKernel};
    any.kernel = {reinterpret_cast<void*>(add), 1, 1, 0, chain.arguments, nullptr};
    cudaGraphExecNodeSetParams(executable, chain.kernel_node, &any);
    expect("any", 1020, 7);

    cudaGraphNodeSetEnabled(executable, chain.kernel_node, 0);
    expect("disable", 0, 7);

    const Chain next(words, 3, events[0]);
    cudaGraphExecUpdateResultInfo details{};
    cudaGraphExecUpdate(executable, next.graph, &details);
    expect("whole", 0, 3);

    cudaGraphNodeSetEnabled(executable, chain.kernel_node, 1);
    expect("enable", 6, 3);

    cudaGraphExecDestroy(executable);
    std::printf("{\"wrong\": \"%s\"}\n", wrong.c_str());
    std::fflush(stdout);
    while (std::getchar() != EOF) {
    }
    return 0;
}
