#include "interpose/recording/stopwatch.hpp"

#include <array>

#include "interpose/driver/api.hpp"
#include "report/recording.hpp"

namespace deft::recording {
namespace {

constexpr std::uint64_t lead_in_cycles = Stopwatch::lead_in_time.count() * 2000;

constexpr const char* lead_in_source = R"(.version 6.0
.target sm_70
.address_size 64
.visible .entry deft_lead_in(.param .u64 cycles) {
    .reg .u64 %wanted, %start, %passed;
    .reg .pred %more;
    ld.param.u64 %wanted, [cycles];
    mov.u64 %start, %clock64;
again:
    mov.u64 %passed, %clock64;
    sub.u64 %passed, %passed, %start;
    setp.lt.u64 %more, %passed, %wanted;
    @%more bra again;
    ret;
}
.global .u32 deft_word;
.visible .entry deft_smallest() {
    .reg .u32 %value;
    ld.volatile.global.u32 %value, [deft_word];
    add.u32 %value, %value, 1;
    st.global.u32 [deft_word], %value;
    ret;
}
)";

bool launch_one_thread(CUfunction kernel, CUstream stream, std::uint64_t parameter = 0) {
    std::array<void*, 1> parameters{&parameter};
    return driver::launch_kernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr) ==
           CUDA_SUCCESS;
}

}  // namespace

Stopwatch::Stopwatch(const scheduling::Context& context, bool new_context)
    : context_(context.handle), life_(context.life) {
    if (!new_context) {
        return;
    }
    const driver::Scope scope(context_);
    CUmodule module = nullptr;
    CUfunction smallest = nullptr;
    if (driver::module_load(&module, lead_in_source) == CUDA_SUCCESS &&
        driver::module_function(&smallest, module, "deft_smallest") == CUDA_SUCCESS &&
        driver::module_function(&lead_in_, module, "deft_lead_in") == CUDA_SUCCESS) {
        measure_overhead(smallest);
    } else {
        lead_in_ = nullptr;
    }
}

void Stopwatch::measure_overhead(CUfunction smallest) {
    CUstream stream = nullptr;
    if (driver::stream_create(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) {
        return;
    }
    constexpr int rounds = 15;
    scheduler::ProbeTimes times;
    driver::Timer timer;
    for (int round = 0; round < rounds && start(timer, stream, true) && launch_one_thread(smallest, stream) &&
                        timer.stop(stream) && timer.wait();
         ++round) {
        if (const auto time = timer.time()) {
            times.add(*time);
        }
    }
    driver::stream_destroy(stream);
    if (const auto time = times.median()) {
        overhead_ = *time - report::WorkRecord::shortest;
    }
}

bool Stopwatch::start(driver::Timer& timer, CUstream stream, bool with_lead_in) const {
    const driver::Scope scope(context_);
    // The events first, since making them could outlast the lead-in.
    return timer.create() &&
           (!with_lead_in || lead_in_ == nullptr ||
            (driver::runs_work(stream) && launch_one_thread(lead_in_, stream, lead_in_cycles))) &&
           timer.start(stream);
}

bool Stopwatch::stop(driver::Timer& timer, CUstream stream) const {
    const driver::Scope scope(context_);
    return timer.stop(stream);
}

}  // namespace deft::recording
