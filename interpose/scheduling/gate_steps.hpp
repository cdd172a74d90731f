// The stream memory operations that make up a gate, in a stream or as a graph's node.
#pragma once

#include <array>

#include "interpose/scheduling/context.hpp"

namespace deft::scheduling {

/// One batch, since a report adds 0.4 µs to a gate but takes 2 µs by itself.
class GateSteps {
public:
    explicit GateSteps(GateAddresses addresses) : addresses_(addresses) {}

    /// At most twice before the wait, and once after it.
    void report(const scheduler::Report& report) {
        if (addresses_.reports != 0) {
            auto& step = steps_[count_++].writeValue;
            step.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
            step.address = addresses_.reports + report.offset;
            step.value = report.value;
        }
    }

    /// Until any of these bits of the gate is set.
    void wait(std::uint32_t bits = shm::Gate::open_bit) {
        auto& step = steps_[count_++].waitValue;
        step.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
        step.address = addresses_.gate;
        step.value = bits;
        step.flags = CU_STREAM_WAIT_VALUE_AND;
    }

    [[nodiscard]] unsigned count() const { return count_; }
    CUstreamBatchMemOpParams* data() { return steps_.data(); }

private:
    GateAddresses addresses_;
    std::array<CUstreamBatchMemOpParams, 4> steps_{};
    unsigned count_ = 0;
};

}  // namespace deft::scheduling
