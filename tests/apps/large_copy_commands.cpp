// Copies of any size along the chain: input (pinned), first and second buffer (device), output (pinned).
#include <functional>
#include <numeric>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

struct Buffers {
    std::size_t size = 0;
    std::uint8_t* input = nullptr;
    std::uint8_t* output = nullptr;
    CUdeviceptr first = 0;
    CUdeviceptr second = 0;
};

constinit Buffers buffers;

std::uint8_t* allocate_pinned(const Request& request) {
    void* memory = nullptr;
    request.cuda().cuMemHostAlloc(&memory, buffers.size, 0U);
    return static_cast<std::uint8_t*>(memory);
}

Json large_buffers(const Request& request) {
    request.use();
    buffers.size = request.get<std::size_t>("bytes", 1);
    buffers.input = allocate_pinned(request);
    buffers.output = allocate_pinned(request);
    request.cuda().cuMemAlloc_v2(&buffers.first, buffers.size);
    request.cuda().cuMemAlloc_v2(&buffers.second, buffers.size);
    for (std::size_t index = 0; index < buffers.size; ++index) {
        // Never 0, and with a prime period, so that a missing or misplaced piece shows.
        buffers.input[index] = static_cast<std::uint8_t>(1 + index % 251);
        buffers.output[index] = 0;
    }
    return {};
}

Json large_copy(const Request& request) {
    request.use();
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form", "htod");
    const std::size_t size = buffers.size + request.get<std::size_t>("excess", 0);
    for (int made = 0; made < request.get("count", 1); ++made) {
        if (form == "htod") {
            cuda.cuMemcpyHtoDAsync_v2(buffers.first, buffers.input, size, request.stream());
        } else if (form == "dtod") {
            cuda.cuMemcpyDtoDAsync_v2(buffers.second, buffers.first, size, request.stream());
        } else if (form == "dtoh") {
            cuda.cuMemcpyDtoHAsync_v2(buffers.output, buffers.second, size, request.stream());
        } else if (form == "generic") {
            cuda.cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(buffers.output), buffers.second, size,
                               request.stream());
        } else {
            throw std::runtime_error("unknown copy form " + form);
        }
    }
    return {};
}

Json large_output(const Request& /*request*/) {
    return {{"equal", std::transform_reduce(buffers.input, buffers.input + buffers.size, buffers.output,
                                            std::size_t{0}, std::plus{}, std::equal_to{})}};
}

}  // namespace

Commands large_copy_commands() {
    return {{"large_buffers", large_buffers}, {"large_copy", large_copy}, {"large_output", large_output}};
}

}  // namespace deft::apps
