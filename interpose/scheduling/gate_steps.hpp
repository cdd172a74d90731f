// The stream memory operations that make up a gate, in a stream or as a graph's node.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interpose/driver/cuda.hpp"
#include "shm/table/layout.hpp"

namespace deft::scheduling {

/// One batch, since a report adds 0.4 µs to a gate but takes 2 µs by itself.
class GateSteps {
public:
    /// `slot` is where the GPU sees the process's slot.
    explicit GateSteps(CUdeviceptr slot) : slot_(slot) {}

    void report_work(std::uint32_t done_us) { write(offsetof(shm::Slot, work_done_us), done_us); }
    void report_graph(std::uint32_t done_us) { write(offsetof(shm::Slot, graph_done_us), done_us); }

    /// Comes last.
    void wait() {
        auto& step = steps_[count_++].waitValue;
        step.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
        step.address = slot_ + offsetof(shm::Slot, gate);
        step.value = shm::Gate::open_bit;
        step.flags = CU_STREAM_WAIT_VALUE_AND;
    }

    [[nodiscard]] unsigned count() const { return count_; }
    CUstreamBatchMemOpParams* data() { return steps_.data(); }

private:
    void write(std::size_t offset, std::uint32_t value) {
        auto& step = steps_[count_++].writeValue;
        step.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
        step.address = slot_ + offset;
        step.value = value;
    }

    CUdeviceptr slot_;
    std::array<CUstreamBatchMemOpParams, 3> steps_{};
    unsigned count_ = 0;
};

}  // namespace deft::scheduling
