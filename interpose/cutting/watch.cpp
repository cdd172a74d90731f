#include "interpose/cutting/watch.hpp"

#include <span>
#include <string_view>

namespace deft::cutting {

std::optional<Launch> launch_in(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                CUstream /*stream*/, void** /*parameters*/, void** /*extra*/) {
    return Launch{{function, {block_x, block_y, block_z}, shared_bytes}, {grid_x, grid_y, grid_z}};
}

std::optional<Launch> launch_in(const CUlaunchConfig* config, CUfunction function, void** /*parameters*/,
                                void** /*extra*/) {
    if (config == nullptr || (config->attrs == nullptr && config->numAttrs != 0)) {
        return std::nullopt;
    }
    Kernel kernel{
        function, {config->blockDimX, config->blockDimY, config->blockDimZ}, config->sharedMemBytes};
    for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
        const CUlaunchAttributeValue& value = attribute.value;
        kernel.attributes = predictor::combine(kernel.attributes, attribute.id);
        if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            kernel.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
        } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION) {
            for (const unsigned size :
                 {value.preferredClusterDim.x, value.preferredClusterDim.y, value.preferredClusterDim.z}) {
                kernel.attributes = predictor::combine(kernel.attributes, size);
            }
        } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
            kernel.cooperative = value.cooperative != 0;
        }
    }
    return Launch{kernel, {config->gridDimX, config->gridDimY, config->gridDimZ}};
}

void Watch::prepare(scheduling::Submission& submission, scheduling::Work work, CUstream stream,
                    const std::optional<Launch>& launch) {
    // cuBLAS clears a few words of its workspace before many of its kernels.
    if (stream == stream_ && std::string_view(work.call).starts_with("cuMemset")) {
        submission.prepare(work);
        return;
    }
    ++steps_;
    launch_ = stream == stream_ ? launch : std::nullopt;
    work.shape = predictor::combine(work.shape, problem_);
    submission.prepare(work);
    time_ = submission.timed_cost();
}

}  // namespace deft::cutting
