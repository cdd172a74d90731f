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

bool ensure_event(CUevent& event) {
    return event != nullptr || driver::event_create(&event, CU_EVENT_DEFAULT) == CUDA_SUCCESS;
}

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
    profiling::ProbeTimes times;
    EventPair events;
    for (int round = 0;
         round < rounds && start(events, stream, true) && launch_one_thread(smallest, stream) &&
         stop(events, stream) && driver::event_synchronize(events.end) == CUDA_SUCCESS;
         ++round) {
        if (const auto time = driver::time_between(events.start, events.end)) {
            times.add(*time);
        }
    }
    driver::stream_destroy(stream);
    if (const auto time = times.median()) {
        overhead_ = *time - report::WorkRecord::shortest;
    }
}

bool Stopwatch::start(EventPair& events, CUstream stream, bool with_lead_in) const {
    const driver::Scope scope(context_);
    return ensure_event(events.start) && ensure_event(events.end) && driver::runs_work(stream) &&
           (!with_lead_in || lead_in_ == nullptr || launch_one_thread(lead_in_, stream, lead_in_cycles)) &&
           driver::event_record(events.start, stream) == CUDA_SUCCESS;
}

bool Stopwatch::stop(const EventPair& events, CUstream stream) const {
    const driver::Scope scope(context_);
    // Meanwhile another thread may have begun a capture that forbids the legacy stream.
    return driver::runs_work(stream) && driver::event_record(events.end, stream) == CUDA_SUCCESS;
}

}  // namespace deft::recording
