#include "interpose/scheduling/points.hpp"

#include <algorithm>
#include <thread>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/gate_steps.hpp"
#include "shm/file/clock.hpp"

namespace deft::scheduling {
namespace {

using namespace std::chrono_literals;
using profiling::Probe;
using profiling::Sampler;
using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;

/// Waits for the stream's work, but not for long: a kernel may be waiting for a launch that comes later.
/// Each wait in vain halves the next, so such a stream stalls for about 100 ms in all.
void drain(Stream& stream) {
    constexpr unsigned hopeless = 16;
    const unsigned given_up = stream.waits_given_up.load(relaxed);
    const nanoseconds patience = nanoseconds(50ms) / (1U << given_up);
    const nanoseconds start = shm::now();
    while (driver::stream_query(stream.handle) == CUDA_ERROR_NOT_READY) {
        const nanoseconds waited = shm::now() - start;
        if (waited > patience) {
            stream.waits_given_up.store(std::min(given_up + 1, hopeless), relaxed);
            return;
        }
        // The GPU is idle from the end of the work until this notices, so it sleeps only in a long wait.
        if (waited < 2ms) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(20us);
        }
    }
    stream.waits_given_up.store(0, relaxed);
}

}  // namespace

bool PointPlacer::place(Stream& stream, nanoseconds earlier_work, bool before_graph) {
    if (!driver::runs_work(stream.handle)) {
        return false;
    }
    const driver::Scope scope(stream.context.handle);
    membership_.slot().points.fetch_add(1, relaxed);
    const auto earlier_work_us = static_cast<std::uint32_t>(earlier_work / 1us);
    if (!uses_gates() || !place_gate(stream, earlier_work_us, before_graph)) {
        place_sync_point(stream, earlier_work_us);
    }
    return true;
}

bool PointPlacer::place_gate(Stream& stream, std::uint32_t earlier_work_us, bool before_graph) {
    const CUdeviceptr slot = stream.context.slot_address.load(relaxed);
    if (slot == 0) {
        return false;
    }
    GateSteps steps(slot);
    // A graph's gates count from the report before it, and the one after it takes their count over.
    const bool after_graph = after_graph_.load(relaxed);
    after_graph_.store(before_graph, relaxed);
    if (after_graph) {
        steps.report_graph(0);
    }
    if (before_graph || after_graph ||
        std::chrono::microseconds(earlier_work_us - work_reported_us_.load(relaxed)) >=
            predictor::report_every) {
        work_reported_us_.store(earlier_work_us, relaxed);
        steps.report_work(earlier_work_us);
    }
    steps.wait();
    Sampler::Sample* sample = stream.context.sampler.begin_point(stream.handle, Probe::gate);
    const CUresult result = driver::stream_memory_operations(stream.handle, steps.count(), steps.data(), 0);
    stream.context.sampler.finish(sample, stream.handle, result == CUDA_SUCCESS);
    if (result != CUDA_SUCCESS) {
        // A context that a kernel has broken fails every call, which says nothing about gates.
        const CUresult health = driver::stream_query(stream.handle);
        if (health == CUDA_SUCCESS || health == CUDA_ERROR_NOT_READY) {
            fall_back_to_sync("waiting on host memory", result,
                              "gates need a driver with stream memory operations");
        }
    }
    return result == CUDA_SUCCESS;
}

void PointPlacer::place_sync_point(Stream& stream, std::uint32_t earlier_work_us) {
    Sampler::Sample* sample = stream.context.sampler.begin_point(stream.handle, Probe::sync);
    drain(stream);
    stream.context.sampler.finish(sample, stream.handle, true);
    membership_.slot().work_done_us.store(earlier_work_us, relaxed);
}

void PointPlacer::set_mode(Mode mode) {
    // What happens to an MPS server when a client is killed at a gate is not known.
    use_gates(mode == Mode::gate || (mode == Mode::automatic && !under_mps_));
}

void PointPlacer::set_spacing(const Spacing& spacing) {
    spacing_.store({spacing.kernels, shm::to_micros(spacing.time)}, relaxed);
}

void PointPlacer::use_gates(bool wanted) {
    uses_gates_.store(wanted && gates_work_.load(relaxed), relaxed);
    membership_.slot().sync_mode.store(uses_gates() ? 0 : 1, relaxed);
}

void PointPlacer::give_up_gates() {
    gates_work_.store(false, relaxed);
    use_gates(false);
}

void PointPlacer::fall_back_to_sync(std::string_view failed_step, CUresult result, std::string_view fix) {
    static constinit std::atomic<bool> warned{false};
    const bool wanted_gates = uses_gates();
    give_up_gates();
    if (wanted_gates && !warned.exchange(true)) {
        log(LogLevel::warn, "using sync points, which cost more than gates: {} failed with {}; {}",
            failed_step, driver::describe(result), fix);
    }
}

}  // namespace deft::scheduling
